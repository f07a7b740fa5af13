package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

func (a *app) token() *cobra.Command {
	return group("token", "Work with the join token", &cobra.Command{
		Use:     "show",
		Short:   "Print the full token, which pins the cluster's CA",
		Example: `  curl --cacert /var/lib/etcd-supervisor/tls/ca.crt -u "server:$(supervisor token show)" https://localhost:9345/db/info`,
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, authority, err := a.authority()
			if err != nil {
				return err
			}
			token := authority.Token().Reveal()
			return show(a, tokenResult{Token: token}, token)
		},
	})
}

// authority reads the cluster's trust from the disk, so the daemon may be down.
func (a *app) authority() (datadir.Dir, *tlsutil.Authority, error) {
	dir, err := a.dataDir()
	if err != nil {
		return "", nil, err
	}
	authority, err := tlsutil.LoadAuthority(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if trouble := datadir.Absent(string(dir)); trouble != nil {
			return "", nil, trouble
		}
		return "", nil, problem.New(problem.NotFound, "the node in %s has not joined a cluster", dir).
			Hintf("`supervisor wait` returns once it has; for another node, give its --data-dir")
	} else if err != nil {
		return "", nil, fmt.Errorf("read the cluster's CAs: %w", err)
	}
	return dir, authority, nil
}

// tokenResult is the result of `token show`.
type tokenResult struct {
	Token string `json:"token"`
}

package main

import (
	"github.com/spf13/cobra"
)

// tokenResult is the result of `token show`.
type tokenResult struct {
	Token string `json:"token"`
}

func (a *app) tokenCommand() *cobra.Command {
	return group("token", "Show the secret that lets a node join", a.tokenShowCommand())
}

func (a *app) tokenShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show",
		Short: "Print the full token",
		Long: `Print the full token, which a new node needs in order to join. Keep it secret: whoever
has it can become a member and read all data.

Besides the secret, the full token has a fingerprint of the cluster's certificate
authority (CA). With it, a new node can tell this cluster from any other server.
The command works while the daemon is down.`,
		Example: `  supervisor token show
  curl --cacert /var/lib/etcd-supervisor/tls/ca.crt -u "server:$(supervisor token show)" \
    https://localhost:9345/db/info`,
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error {
			_, authority, err := a.authority()
			if err != nil {
				return err
			}
			token := authority.Token().Reveal()
			return showVerbatim(a, tokenResult{Token: token}, token)
		},
	}
}

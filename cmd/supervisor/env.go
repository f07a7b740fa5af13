package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/daemon"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

func (a *app) envCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "env",
		Short: "Print the variables that point etcdctl at this cluster",
		Long: `Print the shell commands that point etcdctl at this cluster: the voters' addresses,
and this node's client certificate. etcdctl must then run as a user who may read
that certificate's key, such as root.

For an application, make a certificate of its own with "supervisor cert issue".`,
		Example: `  eval "$(supervisor env)"
  etcdctl put greeting hello`,
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error { return a.showEnv() },
	}
}

func (a *app) showEnv() error {
	dir, _, err := a.authority()
	if err != nil {
		return err
	}
	endpoints, err := daemon.StoredClientURLs(dir)
	if err != nil {
		return err
	}
	if len(endpoints) == 0 {
		return problem.New(problem.NotFound, "this node knows of no voter yet").
			Hintf("`supervisor wait` returns once it does")
	}
	files := tlsutil.ClientFiles(dir)
	variables := map[string]string{
		"ETCDCTL_ENDPOINTS": strings.Join(endpoints, ","),
		"ETCDCTL_CACERT":    files.CA,
		"ETCDCTL_CERT":      files.Cert,
		"ETCDCTL_KEY":       files.Key,
	}
	return showVerbatim(a, variables, exportLines(variables))
}

func exportLines(variables map[string]string) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		lines = append(lines, "export "+name+"="+shellQuote(variables[name]))
	}
	return strings.Join(lines, "\n")
}

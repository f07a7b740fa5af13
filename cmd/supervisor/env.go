package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/daemon"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

func (a *app) env() *cobra.Command {
	return &cobra.Command{
		Use:     "env",
		Short:   "Print the variables that point etcdctl at this cluster",
		Example: "  eval \"$(supervisor env)\"\n  etcdctl put greeting hello",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			dir, _, err := a.authority()
			if err != nil {
				return err
			}
			record, err := daemon.ReadStateFile(dir)
			if err != nil {
				return err
			}
			var endpoints []string
			for _, m := range record.Members.Voters() {
				if m.ClientURL != "" {
					endpoints = append(endpoints, m.ClientURL)
				}
			}
			if len(endpoints) == 0 {
				return problem.New(problem.NotFound, "this node knows of no voter yet").Hintf("`supervisor wait` returns once it does")
			}
			variables := etcdctlVariables(dir, endpoints)
			return show(a, variables, exports(variables))
		},
	}
}

func etcdctlVariables(dir datadir.Dir, endpoints []string) map[string]string {
	files := tlsutil.ClientFiles(dir)
	slices.Sort(endpoints)
	return map[string]string{
		"ETCDCTL_ENDPOINTS": strings.Join(endpoints, ","),
		"ETCDCTL_CACERT":    files.CA, "ETCDCTL_CERT": files.Cert, "ETCDCTL_KEY": files.Key,
	}
}

func exports(variables map[string]string) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		lines = append(lines, "export "+name+"="+shellQuote(variables[name]))
	}
	return strings.Join(lines, "\n")
}

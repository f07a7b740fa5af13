package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func (a *app) defrag() *cobra.Command {
	return &cobra.Command{
		Use:   "defrag",
		Short: "Defragment every voter now",
		Long: `Defragment every voter now: one at a time, the leader last and after handing over.
All voters must be serving. The supervisor also does this by itself when that frees
much space.`,
		Example: "  supervisor defrag",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := a.dataDir()
			if err != nil {
				return err
			}
			result, err := apiclient.New(dir).Defragment(cmd.Context(), a.progress.report)
			a.progress.clear()
			if err != nil {
				return err
			}
			a.printSizes(result.Members)
			return show(a, result, result.Message)
		},
	}
}

func (a *app) printSizes(members []wire.Defragmented) {
	if a.json() {
		return
	}
	rows := [][]string{{"NAME", "BEFORE", "AFTER"}}
	for _, m := range members {
		rows = append(rows, []string{m.Name, health.Size(m.Before), health.Size(m.After)})
	}
	printTable(rows)
}

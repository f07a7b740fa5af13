package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func (a *app) defragCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "defrag",
		Short: "Give the database's unused space back to the disk",
		Long: `Defragment every voter: write its database file again without the unused space.
No data and no history is lost.

A voter does not serve while it is defragmented, so they take turns, and all of them
must be serving when you start. The leader goes last, after another voter has taken
over. The supervisor also does all this by itself when it would free much space.`,
		Example: "  supervisor defrag",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := a.client()
			if err != nil {
				return err
			}
			result, err := client.Defragment(cmd.Context(), a.console.showProgress)
			a.console.clearProgress()
			if err != nil {
				return err
			}
			a.printSizes(result.Members)
			return showMessage(a, result, result.Message)
		},
	}
}

// printSizes prints each member's size before and after. A result in JSON has them already.
func (a *app) printSizes(members []wire.Defragmented) {
	if a.wantsJSON() {
		return
	}
	rows := [][]string{{"NAME", "BEFORE", "AFTER"}}
	for _, member := range members {
		rows = append(rows, []string{member.Name, health.Size(member.Before), health.Size(member.After)})
	}
	a.console.printTable(rows)
}

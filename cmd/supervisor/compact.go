package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
)

func (a *app) compactCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "compact",
		Short: "Drop all old values now, and free their space",
		Long: `Drop all old values and deleted keys now, and free their space. etcd normally keeps
them for a while, as its history.

Every key keeps its current value. The history is gone for good, and a client whose
watch is behind must start that watch again. Afterwards the voters are defragmented,
one at a time, as by "supervisor defrag".

If "supervisor status" shows QuotaExceeded, delete the keys that you do not need, and
then run this command. It succeeds only when etcd takes writes again.`,
		Example: "  supervisor compact --yes",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			const question = "Drop all old values and deleted keys, on every member and for good?"
			result, err := change(ctx, a, question, func(client *apiclient.Client) (api.Compacted, error) {
				return client.Compact(ctx, a.console.showProgress)
			})
			if err != nil {
				return err
			}
			a.printSizes(result.Members)
			return showMessage(a, result, result.Message)
		},
	}
}

package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
)

func (a *app) compact() *cobra.Command {
	return &cobra.Command{
		Use:   "compact",
		Short: "Drop all history now, and free the space",
		Long: `Drop all history now, and free the space. Every key keeps its current value. Old
values and deleted keys are gone for good, and a watch that is behind must start
again. Then the voters are defragmented, one at a time.

This is the way out of QuotaExceeded after you have deleted keys. It succeeds only
when etcd takes writes again.`,
		Example: "  supervisor compact --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			dir, err := a.dataDir()
			if err != nil {
				return err
			}
			if err := a.confirm(ctx, "Drop all old values and deleted keys, on every member and for good?"); err != nil {
				return err
			}
			result, err := apiclient.New(dir).Compact(ctx, a.progress.report)
			a.progress.clear()
			if err != nil {
				return mayTakeEffect(ctx, err)
			}
			a.printSizes(result.Members)
			return show(a, result, result.Message)
		},
	}
}

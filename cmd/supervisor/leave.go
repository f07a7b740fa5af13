package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
)

func (a *app) leave() *cobra.Command {
	var purge bool
	cmd := &cobra.Command{
		Use:   "leave",
		Short: "Take this node out of its cluster",
		Long: `Take this node out of its cluster. It hands over leadership first, and returns
once the others have applied the change. It stays out until "supervisor rejoin".`,
		Example: "  supervisor leave\n  supervisor leave --purge --yes && systemctl disable --now etcd-supervisor",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			question := "Take this node out of its cluster?"
			if purge {
				question = "Take this node out of its cluster, and delete its keys, token, data and, if snapshot-dir is in its data directory, its snapshots?"
			}
			result, err := a.act(cmd.Context(), question, func(c *apiclient.Client) (api.Result, error) { return c.Leave(cmd.Context(), purge) })
			if err != nil {
				return err
			}
			return show(a, result, result.Message)
		},
	}
	cmd.Flags().BoolVar(&purge, "purge", false, "also delete this node's keys, token, data and snapshots, for a machine being retired")
	return cmd
}

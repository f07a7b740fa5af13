package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
)

func (a *app) leaveCommand() *cobra.Command {
	var purge bool
	cmd := &cobra.Command{
		Use:   "leave",
		Short: "Take this node out of its cluster",
		Long: `Take this node out of its cluster. If it is the leader, another voter takes over
first. The command ends when the other members have applied the change.

The node stays out, even after a restart, until you run "supervisor rejoin" on it.
You do not need to leave for a reboot or an upgrade; just stop the service.`,
		Example: `  supervisor leave
  supervisor leave --purge --yes && systemctl disable --now etcd-supervisor`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			question := "Take this node out of its cluster?"
			if purge {
				question = "Take this node out of its cluster, and delete its keys, its token, its data " +
					"and, if snapshot-dir is in its data directory, its snapshots?"
			}
			result, err := change(ctx, a, question, func(client *apiclient.Client) (api.Result, error) {
				return client.Leave(ctx, purge)
			})
			if err != nil {
				return err
			}
			return showMessage(a, result, result.Message)
		},
	}
	cmd.Flags().BoolVar(&purge, "purge", false,
		"Also delete this node's keys, token and data, and its snapshots if snapshot-dir is inside "+
			"the data directory. Use this for a machine that is being retired.")
	return cmd
}

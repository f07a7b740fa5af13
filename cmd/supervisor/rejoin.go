package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
)

type rejoinFlags struct {
	force   bool
	noWait  bool
	timeout time.Duration
}

func (a *app) rejoinCommand() *cobra.Command {
	var given rejoinFlags
	cmd := &cobra.Command{
		Use:   "rejoin",
		Short: "Set this node's data aside and join again",
		Long: `Join the cluster again as a new member, and copy all data from the others. Use it
on a node that has left, was removed, or has damaged data. The command waits until
the node is a voter.

The node's old data is not deleted. It is moved to set-aside/ in the data directory.

With --force it works on any node, even if no quorum confirms that the cluster can
work without it. A write that only this node holds is then lost to the cluster.`,
		Example: `  supervisor rejoin
  supervisor rejoin --force --yes`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.rejoin(cmd.Context(), given) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&given.force, "force", false, "Do it even if the cluster does not confirm that it is safe.")
	flags.BoolVar(&given.noWait, "no-wait", false, "End the command as soon as the node has begun to join.")
	flags.DurationVar(&given.timeout, "timeout", defaultWaitTimeout,
		"Stop waiting after this `duration`. The node goes on joining by itself.")
	return cmd
}

func (a *app) rejoin(ctx context.Context, given rejoinFlags) error {
	question := noQuestion
	if given.force {
		question = "Set this node's data aside? Any write that only this node holds is then lost to the cluster."
	}
	result, err := change(ctx, a, question, func(client *apiclient.Client) (api.Result, error) {
		return client.Rejoin(ctx, given.force)
	})
	if err != nil {
		return err
	}
	if !result.Changed || given.noWait {
		return showMessage(a, result, result.Message)
	}

	a.console.note(result.Message)
	if _, err := a.waitFor(ctx, waiting{timeout: given.timeout}); err != nil {
		return failedAfter("this node goes on joining by itself, but is not a voter yet", err)
	}
	result.Message = "this node is a voter again"
	return showMessage(a, result, result.Message)
}

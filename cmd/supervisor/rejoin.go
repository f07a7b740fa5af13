package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
)

func (a *app) rejoin() *cobra.Command {
	var force, noWait bool
	var g goal
	cmd := &cobra.Command{
		Use:   "rejoin",
		Short: "Set this node's data aside and join again",
		Long: `Set this node's data aside and join again, under a new member ID. It is for a
node that was removed or whose data is damaged, and waits until it is a voter.

With --force it does so on any node, even if no quorum confirms that the cluster
stands without it. The data is kept under set-aside/ either way.`,
		Example: "  supervisor rejoin\n  supervisor rejoin --force --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			question := ""
			if force {
				question = "Set this node's data aside? Any write that only this node holds is then lost to the cluster."
			}
			result, err := a.act(cmd.Context(), question, func(c *apiclient.Client) (api.Result, error) { return c.Rejoin(cmd.Context(), force) })
			if err != nil {
				return err
			}
			if result.Changed && !noWait {
				fmt.Fprintln(os.Stderr, result.Message)
				if _, err := a.await(cmd.Context(), g); err != nil {
					return afterChange("this node goes on joining by itself, but is no voter yet", err)
				}
				result.Message = "this node is a voter again"
			}
			return show(a, result, result.Message)
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "do it even without the cluster's confirmation")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, "return once the node has begun")
	cmd.Flags().DurationVar(&g.timeout, "timeout", 5*time.Minute, "stop waiting after this `duration`; the node carries on")
	return cmd
}

package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func (a *app) member() *cobra.Command {
	list := &cobra.Command{
		Use:     "list",
		Short:   "List the members, as a quorum confirms them",
		Example: "  supervisor member list --output json | jq -r '.members[].hexID'",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := a.report(cmd.Context(), func(info api.Info) { printMembers(info.Members, info.Leader, true) })
			return err
		},
	}
	var force bool
	remove := &cobra.Command{
		Use:   "remove NAME|ID",
		Short: "Remove a member for good",
		Long: `Remove a member for good. If its node comes back, it stays out until
"supervisor rejoin" is run on it. A removal that would cost quorum is refused.`,
		Example: "  supervisor member remove c\n  supervisor member remove 5520353e646f85f5 --force --yes",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cluster.CheckName(args[0]); err != nil {
				return usageError{err}
			}
			result, err := a.act(cmd.Context(), fmt.Sprintf("Remove %s from the cluster?", args[0]), func(c *apiclient.Client) (api.Result, error) {
				return c.Remove(cmd.Context(), args[0], force)
			})
			if err != nil {
				return err
			}
			return show(a, result, printable(result.Message))
		},
	}
	remove.Flags().BoolVar(&force, "force", false, "remove it even though it answers")
	return group("member", "List and remove members", list, remove)
}

package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
)

func (a *app) forceQuorum() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "force-quorum",
		Short: "Rebuild a cluster whose majority is gone for good, from this survivor",
		Long: `Rebuild a cluster whose majority is gone for good, from this survivor.

It asks the other survivors how far they are, and says what may be lost. It then
makes a new cluster of this node's whole log. The other survivors follow by
themselves, and so do new or returning nodes. Run it on one node only.

It refuses while the cluster has quorum.`,
		Example: "  supervisor force-quorum",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := a.settings()
			if err != nil {
				return err
			}
			return a.recoverFrom(cmd.Context(), settings, nil, "Force a quorum from this node?")
		},
	}
	config.AddCommandFlags(cmd.Flags())
	return cmd
}

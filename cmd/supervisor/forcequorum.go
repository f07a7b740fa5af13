package main

import (
	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
)

func (a *app) forceQuorumCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "force-quorum",
		Short: "Rebuild the cluster from this node, after quorum is lost for good",
		Long: `Rebuild the cluster from this node's data, after half or more of its voters are lost
for good. If they can be started again, do that instead: this command can lose the
latest writes. It refuses to run while the cluster has quorum.

It first asks the remaining nodes how much data they have, tells you what may be
lost, and asks whether to go on. It then makes a new cluster from everything in this
node's log. Run it on one node only. The remaining nodes follow by themselves, and
so do new or returning ones.

If the daemon is down, the command reads the settings and does the work itself. It
then takes the same flags as "supervisor server".`,
		Example: "  supervisor force-quorum",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := a.settings()
			if err != nil {
				return err
			}
			return a.runRecovery(cmd.Context(), recoveryRequest{settings: settings, question: "Force a quorum from this node?"})
		},
	}
	config.AddCommandFlags(cmd.Flags())
	return cmd
}

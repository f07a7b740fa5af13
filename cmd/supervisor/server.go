package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/daemon"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
)

func (a *app) server() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "server",
		Short: "Run the daemon in the foreground",
		Long: `Run the daemon in the foreground, until SIGTERM.

Each flag is also a key in the settings file (node-ip) and a variable
(ETCD_SUPERVISOR_NODE_IP). A flag beats a variable, which beats the files.`,
		Example: `  supervisor server --initial-servers a.example,b.example,c.example --token-file token
  supervisor server --cluster-init
  supervisor server --server a.example --token-file token`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := config.Load(cmd.Flags(), os.Environ())
			if err != nil {
				return err
			}
			if a.json() && settings.LogFormat == logging.Auto {
				settings.LogFormat = logging.JSON
			}
			return daemon.Run(cmd.Context(), settings, buildVersion(), logging.New(os.Stderr, settings.LogLevel, settings.LogFormat))
		},
	}
	config.AddFlags(cmd.Flags())
	cmd.Flags().SortFlags = false
	return cmd
}

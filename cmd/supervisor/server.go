package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/daemon"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
)

func (a *app) server() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "server",
		Short: "Run the daemon in the foreground",
		Long: `Run the daemon in the foreground, until SIGTERM or Ctrl-C. SIGHUP is ignored.

Each flag is also a key in the settings file (node-ip) and a variable
(ETCD_SUPERVISOR_NODE_IP). A flag beats a variable, which beats the files.`,
		Example: `  supervisor server --initial-servers a.example,b.example,c.example --token-file token
  supervisor server --cluster-init
  supervisor server --server a.example --token-file token`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.isDaemon = true
			// Neither a closed log pipe nor a closed terminal may take a voter down.
			// etcd and the helpers inherit that SIGHUP is ignored.
			signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP)
			settings, err := config.Load(cmd.Flags(), os.Environ(), child.ArgRules{})
			if err != nil {
				return err
			}
			if a.json() && settings.LogFormat == logging.Auto {
				settings.LogFormat = logging.JSON
			}
			log := logging.New(os.Stderr, settings.LogLevel, settings.LogFormat)
			defer log.Flush()
			log.CaptureStandard()
			for _, warning := range settings.Ignored {
				log.Warn().Msg(warning)
			}
			return daemon.Run(cmd.Context(), settings, buildVersion(), log.Logger)
		},
	}
	config.AddFlags(cmd.Flags())
	cmd.Flags().SortFlags = false
	return cmd
}

package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
)

// configCheckResult is the result of `config check`.
type configCheckResult struct {
	Settings []config.Effective `json:"settings"`
	Warnings []string           `json:"warnings,omitempty"`
}

func (a *app) configCommand() *cobra.Command {
	return group("config", "Check the settings", a.configCheckCommand())
}

func (a *app) configCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the settings, and show where each comes from",
		Long: `Read the settings as "supervisor server" would, and print each one with the file,
variable or flag that it comes from. The token is masked. Nothing is changed.

Run it before you restart a node. It reports all mistakes at once, and then exits
with 78. It sees the variables of your shell, and not those of the service.`,
		Example: `  supervisor config check
  supervisor config check --config new.yaml --output json`,
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error { return a.checkConfig() },
	}
	config.AddFlags(cmd.Flags())
	cmd.Flags().SortFlags = false
	return cmd
}

func (a *app) checkConfig() error {
	settings, err := config.Check(a.flags, a.environ, child.ArgRules{})
	// The warnings come even with faults, since an ignored file may be why a setting is missing.
	for _, warning := range settings.Ignored {
		a.console.note("warning: " + warning)
	}
	if err != nil {
		return err
	}
	rows := [][]string{{"SETTING", "VALUE", "FROM"}}
	for _, setting := range settings.Effective {
		rows = append(rows, []string{setting.Name, strings.Join(setting.Values, ","), setting.Source})
	}
	return showTable(a, configCheckResult{Settings: settings.Effective, Warnings: settings.Ignored}, rows)
}

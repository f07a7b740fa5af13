package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
)

func (a *app) config() *cobra.Command {
	check := &cobra.Command{
		Use:     "check",
		Short:   "Check the settings, and print each with where it came from",
		Example: "  supervisor config check\n  supervisor config check --config new.yaml --output json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := config.Check(cmd.Flags(), os.Environ(), child.ArgRules{})
			for _, warning := range settings.Ignored {
				fmt.Fprintln(os.Stderr, "warning:", printable(warning))
			}
			if err != nil {
				return err
			}
			if a.json() {
				return printJSON(configCheckResult{Settings: settings.Effective, Warnings: settings.Ignored})
			}
			rows := [][]string{{"SETTING", "VALUE", "FROM"}}
			for _, s := range settings.Effective {
				rows = append(rows, []string{s.Name, strings.Join(s.Values, ","), s.Source})
			}
			printTable(rows)
			return nil
		},
	}
	config.AddFlags(check.Flags())
	return group("config", "Work with the settings", check)
}

// configCheckResult is the result of `config check`.
type configCheckResult struct {
	Settings []config.Effective `json:"settings"`
	Warnings []string           `json:"warnings,omitempty"`
}

package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
)

func (a *app) config() *cobra.Command {
	check := &cobra.Command{
		Use:     "check",
		Short:   "Check the settings, and print each with where it came from",
		Example: "  supervisor config check\n  supervisor config check --config new.yaml --output json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := config.Load(cmd.Flags(), os.Environ())
			if err != nil {
				return err
			}
			if err := settings.TokenFault; err != nil {
				return err
			}
			if !settings.DataDir.WasUsed() {
				if err := settings.CheckNew(); err != nil {
					return err
				}
			}
			if err := settings.CheckEtcdInUse(); err != nil {
				return err
			}
			if a.json() {
				return printJSON(map[string][]config.Effective{"settings": settings.Effective})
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

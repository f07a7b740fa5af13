package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/daemon"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
)

// version is stamped in by the linker.
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of the supervisor and its etcd",
		Example: "  supervisor version --output json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			v := daemon.Versions(buildVersion())
			return show(a, versionResult{v.Supervisor, v.Etcd, runtime.Version(), joinflow.Format},
				fmt.Sprintf("supervisor %s (etcd %s, %s)", v.Supervisor, v.Etcd, runtime.Version()))
		},
	}
}

// versionResult is the result of `version`.
type versionResult struct {
	Version     string `json:"version"`
	Etcd        string `json:"etcd"`
	Go          string `json:"go"`
	StateFormat int    `json:"stateFormat"`
}

package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/daemon"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
)

// version is set by the linker when a release is built.
var version string

// buildVersion returns the release, or else the version that `go install` has recorded.
func buildVersion() string {
	if version != "" {
		return version
	}
	info, found := debug.ReadBuildInfo()
	if !found || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return "devel"
	}
	return info.Main.Version
}

// versionResult is the result of `version`.
type versionResult struct {
	Version     string `json:"version"`
	Etcd        string `json:"etcd"`
	Go          string `json:"go"`
	StateFormat int    `json:"stateFormat"`
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the versions of the supervisor and its etcd",
		Long: `Print the version of this program, and of the etcd that is built into it.

After an upgrade, the daemon runs the old version until it is restarted. "supervisor
status" shows the version that each member is running.`,
		Example: "  supervisor version --output json",
		Args:    noArguments,
		RunE: func(*cobra.Command, []string) error {
			versions := daemon.Versions(buildVersion())
			result := versionResult{
				Version:     versions.Supervisor,
				Etcd:        versions.Etcd,
				Go:          runtime.Version(),
				StateFormat: joinflow.Format,
			}
			return showMessage(a, result, fmt.Sprintf("supervisor %s (etcd %s, %s)", result.Version, result.Etcd, result.Go))
		},
	}
}

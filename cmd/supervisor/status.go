package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/daemon"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/httpapi"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

func (a *app) status() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show this node, the members and every problem",
		Long: `Show this node, the members and every problem, with its next step.

Exits 0 only for a voter with quorum and no critical problem.`,
		Example: "  supervisor status\n  supervisor status --output json | jq -r '.problems[].reason'",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			info, err := a.report(cmd.Context(), printStatus)
			if err == nil && slices.ContainsFunc(info.Problems, func(p problem.Problem) bool { return p.Severity == problem.Critical }) {
				return errReported
			}
			return err
		},
	}
}

// report prints /db/info: as JSON, with printInfo, or as the failure that it is.
func (a *app) report(ctx context.Context, printInfo func(api.Info)) (api.Info, error) {
	dir, err := a.dataDir()
	if err != nil {
		return api.Info{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	client := apiclient.New(dir)
	info, err := client.Info(ctx)
	err = client.Explain(ctx, err)
	failure, running := errors.AsType[*api.Failure](err)
	switch {
	case err == nil && a.json():
		return info, printJSON(info)
	case err == nil:
		printInfo(info)
		return info, nil
	case errors.Is(err, fs.ErrPermission):
		return info, err
	case !running:
		failure = storedStatus(dir, err)
	}
	if a.json() {
		return info, errors.Join(printJSON(failure), errReported)
	}
	if failure.Node != nil {
		stored := ""
		if !running {
			stored = " when it last ran"
		}
		fmt.Printf("Node %s: %s, in phase %s%s\n", failure.Node.Name, paint(red, "not serving"), failure.Node.Phase, stored)
	}
	if last := failure.LastKnown; last != nil && len(last.Members) > 0 {
		fmt.Println()
		printLastKnown(last, running)
	}
	printProblems(failure.Problems)
	return info, errReported
}

// storedStatus is what the data directory says while the daemon cannot.
func storedStatus(dir datadir.Dir, why error) *api.Failure {
	failure := httpapi.AsFailure(problem.New(problem.ServerUnreachable, "%v", why).
		Hintf("`systemctl start etcd-supervisor` starts it, and `journalctl -u etcd-supervisor` says why it stopped"))
	if record, err := daemon.ReadStateFile(dir); err == nil {
		failure.Node = &api.NodeInfo{Name: record.Name, Phase: record.Phase, HexID: record.MemberID}
		failure.LastKnown = &api.LastKnown{ObservedAt: record.ObservedAt, Members: []api.MemberInfo{}}
		if record.Phase == cluster.PhaseRemoved {
			return failure
		}
		for _, m := range record.Members {
			failure.LastKnown.Members = append(failure.LastKnown.Members, health.MemberInfo(m))
		}
	}
	return failure
}

func printStatus(info api.Info) {
	fmt.Printf("Node %s: %s in cluster %s, led by %s\n\n", info.Node.Name, paint(green, string(info.Node.Phase)), info.ClusterID, printable(info.Leader))
	printMembers(info.Members, info.Leader, true)
	voters, live := countVoters(info)
	fmt.Printf("\nFailure tolerance: %d (%d of %d voters reachable, %d needed)\n", info.FailureTolerance, live, voters, cluster.Quorum(voters))
	if voters == 2 {
		fmt.Println(paint(yellow, "Warning:"), "two voters tolerate no failure, as both are needed for quorum. Add a third.")
	}
	printProblems(info.Problems)
}

func countVoters(info api.Info) (voters, live int) {
	for _, m := range info.Members {
		if !m.IsLearner {
			if voters++; m.Reachable {
				live++
			}
		}
	}
	return voters, live
}

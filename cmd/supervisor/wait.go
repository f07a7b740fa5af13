package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/httpapi"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// goal is what `wait` waits for, beyond this node being a voter with quorum.
type goal struct {
	voters     int
	safeToStop bool
	timeout    time.Duration
	// quietFor is how long a wait is not worth a word.
	quietFor time.Duration
}

func (a *app) wait() *cobra.Command {
	var g goal
	cmd := &cobra.Command{
		Use:     "wait",
		Short:   "Block until this node is a voter with quorum",
		Long:    "Block until this node is a voter with quorum, showing what it waits for. It waits for the daemon too.",
		Example: "  supervisor wait --voters 3\n  supervisor wait --safe-to-stop && systemctl restart etcd-supervisor",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if g.voters < 0 || g.timeout < 0 {
				return usageError{errors.New("--voters and --timeout cannot be negative")}
			}
			info, err := a.await(cmd.Context(), g)
			if err != nil {
				return err
			}
			voters, live := countVoters(info)
			return show(a, info, fmt.Sprintf("%s is a voter with quorum; %d of %d voters are reachable", info.Node.Name, live, voters))
		},
	}
	cmd.Flags().IntVar(&g.voters, "voters", 0, "also wait until this `number` of voters is live")
	cmd.Flags().BoolVar(&g.safeToStop, "safe-to-stop", false, "also wait until the others would keep quorum without this node")
	cmd.Flags().DurationVar(&g.timeout, "timeout", 5*time.Minute, "give up after this `duration`; 0 never does")
	return cmd
}

func (a *app) await(ctx context.Context, g goal) (api.Info, error) {
	dir, err := a.dataDir()
	if err != nil {
		return api.Info{}, err
	}
	client, began, shown := apiclient.New(dir), time.Now(), ""
	var failure *api.Failure
	for {
		info, err := g.check(ctx, client)
		if err == nil || errors.Is(err, fs.ErrPermission) {
			return info, err
		}
		// A call that was interrupted says nothing of what the node waits for.
		if failure == nil || ctx.Err() == nil {
			failure = httpapi.AsFailure(advise(client.Explain(ctx, err)))
		}
		waited := time.Since(began)
		if g.timeout > 0 && waited >= g.timeout || ctx.Err() != nil {
			failure.Message = fmt.Sprintf("gave up after %s: %s: %s", waited.Round(100*time.Millisecond), failure.Reason, failure.Problems[0].Message)
			return info, failure
		}
		if line := fmt.Sprintf("waiting: %s: %s", failure.Reason, printable(failure.Problems[0].Message)); line != shown && waited >= g.quietFor {
			a.progress.clear()
			shown = line
			fmt.Fprintln(os.Stderr, line)
		}
		time.Sleep(min(20*time.Millisecond+waited/10, 500*time.Millisecond))
	}
}

// afterChange says what a command had already done when its wait failed.
func afterChange(done string, err error) error {
	failure := *httpapi.AsFailure(advise(err))
	failure.Message = done + ": " + failure.Message
	return &failure
}

func (g goal) check(ctx context.Context, client *apiclient.Client) (api.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if g.voters == 0 && !g.safeToStop {
		return client.Info(ctx)
	}
	info, err := client.Survey(ctx)
	voters, live := countVoters(info)
	switch {
	case err != nil:
		return info, err
	case live < g.voters:
		return info, problem.New(problem.WaitingForServers, "%d of the %d wanted voters are live", live, g.voters)
	case g.safeToStop && info.FailureTolerance < 1:
		return info, problem.New(problem.WaitingForServers, "without this node %d of %d voters would be live, and %d are needed", live-1, voters, cluster.Quorum(voters)).
			Hintf("`supervisor status` names the missing members; a cluster of one or two voters is never safe to stop")
	}
	return info, nil
}

package daemon

import (
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

const (
	// stuckAfter is longer than any step of a loop that has a deadline.
	stuckAfter = time.Minute
	// commandTimeout is the least that an operator's command waits for its verdict.
	commandTimeout = 30 * time.Second
)

func (n *node) facts() health.Facts {
	return health.Facts{
		Self: n.flow.Self(), Etcd: n.etcd.Status(), Peers: n.peers.PeerView(), Machine: n.machine.Load(), ClientPort: n.clients.problem(),
		Expected: n.expectations(), Misdirected: n.misdirected.Load(),
		Chores: slices.Concat(n.etcd.Problems(), n.leader.Problems(), n.snapshots.Problems(), n.certs.Problems()),
	}
}

// Live reports whether both loops are turning.
func (n *node) Live() bool {
	return (time.Since(*n.flowTurned.Load()) < stuckAfter || n.disk.measuring.Load()) && time.Since(*n.leaderTurned.Load()) < stuckAfter
}

// Metrics writes the supervisor's series and, if etcd answers, etcd's.
func (n *node) Metrics(ctx context.Context, w io.Writer) error {
	schedule := n.snapshots.Status()
	figures := health.Figures{Restarts: n.etcd.Exits(), Certificates: tlsutil.List(n.settings.DataDir), Snapshot: schedule.Newest, NextSnapshot: schedule.Due}
	if err := health.WriteMetrics(w, n.facts(), figures); err != nil {
		return err
	}
	text, _ := n.etcd.Metrics(ctx)
	_, err := io.WriteString(w, text)
	return err
}

// electionPatience is how long a command waits for a new leader. Followers wait for
// up to two election timeouts, and as long again after a split vote.
func (n *node) electionPatience() time.Duration {
	return max(5*time.Second, 5*n.shared.ElectionTimeout)
}

// Leave serves `leave`.
func (n *node) Leave(ctx context.Context, purge bool, actor string) (api.Result, error) {
	c := joinflow.Command{Intent: joinflow.IntentLeave, Actor: actor}
	if purge {
		c.Intent = joinflow.IntentPurge
	}
	result, err := n.command(ctx, c)
	if err != nil || !purge {
		return result, err
	}
	if kept := snapshot.Kept(n.settings.DataDir, n.settings.Snapshots.Dir); kept != "" {
		result.Message += "; " + kept
	}
	if bucket := n.settings.Snapshots.S3.Bucket; bucket != "" {
		result.Message += "; any snapshots in " + snapshot.S3Scheme + bucket + " are kept"
	}
	return result, nil
}

// Rejoin serves `rejoin`.
func (n *node) Rejoin(ctx context.Context, force bool, actor string) (api.Result, error) {
	return n.command(ctx, joinflow.Command{Intent: joinflow.IntentRejoin, Force: force, Actor: actor})
}

func (n *node) command(ctx context.Context, c joinflow.Command) (api.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, max(commandTimeout, 2*n.electionPatience()))
	defer cancel()
	verdict, withdraw := n.flow.Submit(c)
	defer withdraw()
	select {
	case v := <-verdict:
		if v.Refusal != nil {
			logging.Audit(n.log, string(c.Intent), c.Actor, n.flow.Self().Name, logging.Refused).Msg(v.Refusal.Message)
			return api.Result{}, refusal(v.Refusal)
		}
		return v.Result, nil
	case <-ctx.Done():
		return api.Result{}, problem.New(problem.NoQuorum, "the command is recorded, but no quorum has confirmed it yet").
			Hintf("it completes by itself when quorum returns; `supervisor rejoin` calls off a leave")
	}
}

// refusal is a verdict that asking again at once would not change.
func refusal(p *problem.Problem) *api.Failure {
	if p.Reason == problem.NotFound {
		return api.NewFailure(http.StatusNotFound, p)
	}
	return api.NewFailure(http.StatusConflict, p)
}

package daemon

import (
	"context"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc"
	"github.com/etcdsupervisor/etcd-supervisor/internal/leader"
	"github.com/etcdsupervisor/etcd-supervisor/internal/peer"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func (n *node) newLeader() *leader.Runner {
	store := &leader.Store{
		Self: n.flow.Self, Etcd: leaderEtcd{n.etcd, n}, Peers: n.peers, Log: n.log,
		Retention: n.settings.CompactionRetention, ElectionPatience: 2 * n.electionPatience(),
	}
	return leader.New(leader.Config{
		Store:  store,
		Policy: leader.Policy{EvictLearnerAfter: n.settings.EvictLearnerAfter, EvictVoterAfter: n.settings.EvictVoterAfter},
		Self:   n.flow.Self, Etcd: leaderEtcd{n.etcd, n}, Peers: n.peers, Now: clock.Now, Log: n.log,
	})
}

// leaderEtcd is the view of the child for the loops that run on the leader.
type leaderEtcd struct {
	*etcdproc.Manager
	node *node
}

// Change first does what the change would otherwise break.
func (e leaderEtcd) Change(ctx context.Context, c cluster.Change) error {
	switch c.Kind {
	case cluster.ChangeHandOver:
		e.node.peers.PauseVoters(ctx)
	case cluster.ChangeRemove:
		e.node.leader.BeforeRemoval(ctx)
	}
	return e.Manager.Change(ctx, c)
}

// Membership answers a request, or passes it on.
func (n *node) Membership(ctx context.Context, req wire.Request) wire.Answer {
	ctx, cancel := context.WithTimeout(ctx, peer.RequestTimeout)
	defer cancel()
	return n.leader.Submit(ctx, req)
}

// Remove serves `member remove`. It looks the name up once and then removes that
// member ID, so neither a retry nor a delayed request can hit a later namesake.
func (n *node) Remove(ctx context.Context, target string, force bool, actor string) (api.Result, error) {
	self := n.flow.Self()
	req := wire.Request{Op: wire.OpFind, From: self.NodeStatus, Target: target, Force: force, Actor: actor + " on " + self.Name}
	found, err := n.insist(ctx, req)
	if err != nil {
		return api.Result{}, err
	}
	req.Op, req.Found = wire.OpRemove, found.Member
	if _, err := n.insist(ctx, req); err != nil {
		return api.Result{}, err
	}
	if found.Outcome == wire.OutcomeRemoved {
		return api.Result{Message: found.Member.Name + " was already removed"}, nil
	}
	return api.Result{Changed: true, Message: "removed " + found.Member.Name + "; it stays out until `supervisor rejoin` is run on it"}, nil
}

// insist repeats a step of `member remove` until it has a verdict. The member to
// remove may be the leader that has just died, so an election is waited out.
func (n *node) insist(ctx context.Context, req wire.Request) (wire.Answer, error) {
	patience, cancel := context.WithTimeout(ctx, n.electionPatience())
	defer cancel()
	for {
		answer := n.Membership(ctx, req)
		if answer.Outcome == wire.OutcomeRefused {
			return answer, refusal(answer.Problem)
		} else if answer.Outcome != wire.OutcomeUnknown {
			return answer, nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-patience.Done():
			p := *answer.Problem
			p.Message = unconfirmed(req) + ": " + p.Message
			return answer, &p
		}
	}
}

// unconfirmed says what follows from a step that got no verdict. A look-up changes
// nothing, but a removal may be in raft's log already.
func unconfirmed(req wire.Request) string {
	if req.Op == wire.OpFind {
		return "cannot remove " + req.Target
	}
	return "the removal of " + req.Target + " is not confirmed, and may still take effect"
}

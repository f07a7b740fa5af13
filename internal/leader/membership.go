package leader

import (
	"context"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/peer"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// maxRounds bounds the rounds for one request. An ordinary one needs fewer than ten.
const maxRounds = 32

// Submit answers a request: here if this node leads, and otherwise by passing it towards the leader.
func (r *Runner) Submit(ctx context.Context, req wire.Request) wire.Answer {
	self := r.cfg.Self()
	status := r.cfg.Etcd.Status()
	if req.From.ClusterID != self.ClusterID {
		return wire.Unknown(problem.New(problem.ClusterMismatch, "%s belongs to cluster %s, and %s to cluster %s",
			self.Name, self.ClusterID, req.From.Name, req.From.ClusterID))
	}
	if req.Hops > 0 {
		if why := cannotServeOthers(self); why != nil {
			return wire.Unknown(why)
		}
	}

	if !status.Leading() || !self.Phase.IsMember() {
		return r.passOn(ctx, req, status.Leader, self, status)
	}
	answer, newLeader := r.runRounds(ctx, &req)
	if answer == nil {
		return r.passOn(ctx, req, newLeader, self, status)
	}
	return *answer
}

// cannotServeOthers says why this node is of no use to a request from another node, or returns nil.
//
// It leaves this node's own problem out. That may quote the node that asks, which would then quote it in turn. And
// the asker's operator would follow its hint on the wrong node.
func cannotServeOthers(self wire.LocalNode) *problem.Problem {
	switch {
	case !self.Phase.IsMember():
		return problem.New(problem.NoQuorum, "the request was passed to %s, which is not a member now", self.Name).
			Hintf("an election takes a second or two")
	case self.History.Replaces(self.ClusterID):
		return problem.New(problem.NoQuorum,
			"the request was passed to %s, whose cluster has been replaced by cluster %s", self.Name, self.History.Head()).
			Hintf("this node follows by itself once that cluster serves")
	}
	return nil
}

// SubmitWithTimeout is Submit, bounded by the time for which one supervisor waits for another's answer.
func (r *Runner) SubmitWithTimeout(ctx context.Context, req wire.Request) wire.Answer {
	ctx, cancel := context.WithTimeout(ctx, peer.RequestTimeout)
	defer cancel()
	return r.Submit(ctx, req)
}

// passOn sends a request to the node that is nearest to the leader, or says why there is none.
func (r *Runner) passOn(
	ctx context.Context, req wire.Request, leader cluster.ID, self wire.LocalNode, status cluster.EtcdStatus,
) wire.Answer {
	peers := r.cfg.Peers.PeerView()
	asksToJoin := req.Hops == 0 && self.Phase == cluster.PhaseJoining
	url := route(req, self, leader, peers)
	if url == "" && asksToJoin {
		return wire.Unknown(nobodyAnswers(self, peers))
	}
	if url == "" {
		return wire.Unknown(health.WhyNotServing(health.Facts{Self: self, Etcd: status, Peers: peers}))
	}

	req.Hops++
	answer := r.cfg.Peers.Send(ctx, url, req)
	if answer.Problem != nil && asksToJoin {
		answer.Problem = answer.Problem.From(url)
	}
	return answer
}

// Tick is one pass of the MembershipLoop. It calls nobody while there is nothing to do, so it can run at every event.
func (r *Runner) Tick(ctx context.Context) {
	endTurn, taken := r.tryTurn()
	if !taken {
		return
	}
	status := r.cfg.Etcd.Status()
	due := r.membershipDue(status)
	if status.Serving() {
		r.memory.flush(r.cfg.Now(), status, func(record cluster.MemberRecord) error {
			return r.cfg.Etcd.Record(ctx, record)
		})
	}
	endTurn()

	if due {
		r.runRounds(ctx, nil)
	}
}

// membershipDue reports whether etcd's latest report, which no quorum has confirmed, suggests that there is work.
func (r *Runner) membershipDue(status cluster.EtcdStatus) bool {
	if !status.Leading() || !status.Serving() || !r.cfg.Self().Phase.IsMember() {
		return false
	}
	o := r.recall(r.observe(cluster.View{EtcdStatus: status}))
	return Tend(MembershipLoop, o).Step != StepRest
}

// runRounds observes, decides and takes one step, again and again, until a request has its answer. If req is nil, it
// does so until Tend has nothing left to do. If another member turns out to lead, it returns that one and no answer.
func (r *Runner) runRounds(ctx context.Context, req *wire.Request) (_ *wire.Answer, newLeader cluster.ID) {
	endTurn, err := r.takeTurn(ctx)
	if err != nil {
		return new(wire.Unknown(problem.New(problem.CatchingUp, "the leader is busy with other changes"))), 0
	}
	defer endTurn()

	// Probes count only for the member list on which they were made, and only until the next change.
	var probes *Probes
	var probedList cluster.Members
	for range maxRounds {
		view, err := r.cfg.Etcd.View(ctx, subject(req))
		if err != nil {
			return r.explainFailure(err), 0
		}
		if !view.Leading() {
			return nil, view.Leader
		}
		o := r.recall(r.observe(view))
		if probes != nil && o.View.Members.SameInRaft(probedList) {
			o = o.withProbes(probes)
		}

		decision := decideOrTend(req, o)
		switch decision.Step {
		case StepRest:
			return nil, 0
		case StepAnswer:
			r.auditRefusal(req, decision.Answer)
			return decision.Answer, 0
		case StepProbe:
			probes = r.probeMembers(ctx, req, o)
			probedList = o.View.Members
		case StepWriteRecord:
			r.auditKeptOut(req, decision.Record, o)
			r.storeRecord(ctx, decision.Record)
		case StepForgetRecord:
			if err := r.deleteRecord(ctx, decision.Record.MemberID); err != nil {
				return nil, 0
			}
		default:
			if err := r.changeMembership(ctx, decision, view, r.actor(req)); err != nil {
				return r.explainFailure(err), 0
			}
			probes = nil
		}
	}
	return new(wire.Unknown(problem.New(problem.CatchingUp, "the member list keeps changing"))), 0
}

func decideOrTend(req *wire.Request, o Observation) Decision {
	if req == nil {
		return Tend(MembershipLoop, o)
	}
	return Decide(*req, o)
}

// subject returns the member ID that a request is about, or zero.
func subject(req *wire.Request) cluster.ID {
	switch {
	case req == nil:
		return 0
	case req.Op == wire.OpFind:
		return idInTarget(req.Target)
	case req.Op == wire.OpRemove:
		return req.Found.ID
	default:
		return req.From.MemberID
	}
}

// explainFailure is the answer after a call to etcd that did not succeed.
func (r *Runner) explainFailure(err error) *wire.Answer {
	facts := health.Facts{Self: r.cfg.Self(), Etcd: r.cfg.Etcd.Status(), Peers: r.cfg.Peers.PeerView()}
	return new(wire.Unknown(health.WhyNotServing(facts.ReadFailed(err))))
}

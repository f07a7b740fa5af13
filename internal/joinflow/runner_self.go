package joinflow

import (
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Self returns what the node currently is, for the rest of the process.
func (r *Runner) Self() wire.LocalNode {
	r.mu.Lock()
	self := r.self
	r.mu.Unlock()
	self.Etcd = r.cfg.Etcd.Status().EtcdSummary
	return self
}

// publish updates what Self returns.
func (r *Runner) publish(o Observation) {
	next := r.describe(knownMembers(r.state, o))
	next.MayFound = !o.Held && mayFound(r.state, o)

	r.mu.Lock()
	changed := worthAnEvent(r.self, next)
	r.self = next
	r.mu.Unlock()
	if changed {
		r.cfg.Changed()
	}
}

// worthAnEvent ignores the problem, which may differ from one attempt to the next. An event
// for it would wake this loop and defeat its backoff. The log and systemd get the problem
// with the event that comes every second.
func worthAnEvent(before, after wire.LocalNode) bool {
	return before.NodeStatus != after.NodeStatus ||
		before.MayFound != after.MayFound ||
		before.History.Head() != after.History.Head() ||
		!slices.Equal(before.Members, after.Members)
}

func (r *Runner) describe(members cluster.Members) wire.LocalNode {
	place := r.state.Stage.place()
	member, _ := memberIn(r.state.Stage)
	self := wire.LocalNode{
		NodeStatus: r.nodeStatus(),
		Members:    members,
		ObservedAt: place.ObservedAt,
		History:    place.History,
		Contacts:   place.Contacts,
		Uninformed: place.Uninformed,
		VoterSince: member.VoterSince,
		Cloned:     is[Cloned](r.state.Stage),
		Problem:    r.problem,
		Pending:    pendingProblem(r.state, r.whyPending),
	}
	// An unchanged list is not saved again, though every quorum confirms it.
	if r.quorumAt.After(self.ObservedAt) {
		self.ObservedAt = r.quorumAt
	}
	return self
}

// nodeStatus is what other nodes are told of this one.
func (r *Runner) nodeStatus() wire.NodeStatus {
	stage := r.state.Stage
	status := r.cfg.Identity
	status.NodeID = r.state.NodeID
	status.Name = r.state.Name
	status.Phase = stage.Phase()
	status.ClusterID = stage.place().ClusterID
	status.MemberID = stage.place().MemberID
	status.AddressChanged = r.state.addressChanged(r.here) || is[Cloned](stage)
	status.Leaving = r.state.Order.Intent.leaves()
	if !r.stored && is[Discovering](stage) {
		status.Phase = cluster.PhaseStarting
	}
	return status
}

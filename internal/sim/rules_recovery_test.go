package sim

import (
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// This file has the safety rules for restores and forced quorums.

// visibleLoss returns how much of a group's log the operator can be told about: as
// much as this node and the members that answer it hold. It reads their disks, so
// that it does not depend on the plan which it is there to check.
func (p *process) visibleLoss(g *raftGroup) int {
	entries := 0
	if d := p.m.disk.data; d != nil && d.group == g {
		entries = d.index
	}
	for _, other := range p.answeringPeers() {
		if d := other.m.disk.data; d != nil && d.group == g && other.flow.Self().Phase.IsMember() {
			entries = max(entries, d.index)
		}
	}
	return entries
}

// checkPlan checks a recovery that the planner has allowed.
func (w *world) checkPlan(p *process, kind recoveryKind, a *attempt) {
	hasQuorum := p.canRead()
	replacesCurrent := a.old == w.currentGroup() && a.plan.Replaces != 0
	switch {
	case p.reachesSuccessorOf(a.old):
		w.broken("S2: %s recovers a cluster whose successor answers it", p.m.name)
	case kind == forceQuorum && hasQuorum:
		w.broken("%s forces a quorum that exists", p.m.name)
	case replacesCurrent && hasQuorum && a.plan.Accepted != cluster.Everything():
		w.broken("%s restores over a running cluster that will not follow", p.m.name)
	}
}

// reachesSuccessorOf reports whether the group was replaced, and this node or one that
// answers it belongs to the newest cluster and knows its history.
func (p *process) reachesSuccessorOf(old *raftGroup) bool {
	newest := p.w.currentGroup()
	if old == newest {
		return false
	}
	return slices.ContainsFunc(append(p.answeringPeers(), p), func(other *process) bool {
		stateFile := other.m.disk.stateFile
		return stateFile != nil && len(stateFile.History) > 0 && other.flow.Self().ClusterID == newest.id
	})
}

// hasUnacceptedWrites reports whether data of a replaced group holds writes whose
// loss the operator has not accepted.
func (w *world) hasUnacceptedWrites(d *data) bool {
	for g := w.recovered; g != nil; g = g.replaces {
		if g.replaces == d.group {
			return d.index > g.accepted
		}
	}
	return false
}

// checkSupersededGivenUp checks S1 when a member of a replaced group gives up its data.
func (w *world) checkSupersededGivenUp(p *process) {
	d := p.m.disk.data
	if d != p.m.forced && w.hasUnacceptedWrites(d) && d.listed() {
		w.broken("S1: %s gives up writes whose loss nobody has accepted", p.m.name)
	}
}

// checkNeedsOperator checks that a node which refuses to follow a recovery has a reason.
func (w *world) checkNeedsOperator(m *machine) {
	if d := m.disk.data; d == nil || !w.hasUnacceptedWrites(d) {
		w.broken("%s waits for an operator, though it has no write to lose", m.name)
	}
}

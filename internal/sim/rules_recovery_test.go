package sim

import (
	"math"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
)

// This file has the safety rules for restores and forced quorums.

// loss is what an operator accepts to lose of a group's log. The rules work it out from
// the disks, and never use cluster.Position, which they are there to check.
type loss struct {
	// length and term are the highest in the logs that the plan could see. An entry that
	// exceeds either of them was not announced.
	length int
	term   uint64
	// committed is the most committed entries that one of those logs had.
	committed int
}

// totalLoss is accepted by a restore over a running cluster.
var totalLoss = loss{length: math.MaxInt, term: math.MaxUint64, committed: math.MaxInt}

func (l *loss) include(d *data) {
	end := d.logEnd()
	l.length = max(l.length, int(end.Index))
	l.term = max(l.term, end.Term)
	l.committed = max(l.committed, d.index)
}

// announces reports whether the loss covers all the acknowledged writes in the data.
func (l *loss) announces(d *data) bool {
	return d.index <= l.length && d.group.entryTerm(d.index) <= l.term
}

// visibleLoss returns what the operator can be told about: the logs of this node and of
// the members that answer it.
func (p *process) visibleLoss(g *raftGroup) loss {
	var visible loss
	if d := p.m.disk.data; d != nil && d.group == g {
		visible.include(d)
	}
	for _, other := range p.answeringPeers() {
		if d := other.m.disk.data; d != nil && d.group == g && other.flow.Self().Phase.IsMember() {
			visible.include(d)
		}
	}
	return visible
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

// acceptedLoss returns what was given up of the data's group, or nil if the data is not
// of a group that a recovery has replaced.
func (w *world) acceptedLoss(d *data) *loss {
	if d == nil {
		return nil
	}
	for g := w.recovered; g != nil; g = g.replaces {
		if g.replaces == d.group {
			return &g.loss
		}
	}
	return nil
}

// checkSupersededGivenUp checks S1 when a member of a replaced group gives up its data.
func (w *world) checkSupersededGivenUp(p *process) {
	d := p.m.disk.data
	accepted := w.acceptedLoss(d)
	if accepted == nil || d == p.m.forced || !d.listed() {
		return
	}
	if !accepted.announces(d) {
		w.broken("S1: %s gives up writes whose loss nobody has accepted", p.m.name)
	}
}

// checkNeedsOperator checks that a node which refuses to follow a recovery has a reason.
// Uncommitted writes are one, since it cannot know that they were never acknowledged.
func (w *world) checkNeedsOperator(m *machine) {
	d := m.disk.data
	accepted := w.acceptedLoss(d)
	if accepted == nil || d.index <= accepted.committed && d.uncommitted == 0 {
		w.broken("%s waits for an operator, though it has no write to lose", m.name)
		return
	}
	if d.index > accepted.length {
		w.reach(pathLongerLogIsKept)
	} else if !accepted.announces(d) {
		w.reach(pathLaterTermIsKept)
	}
}

// isReplaying reports whether a forced quorum is reading the process's data.
func (p *process) isReplaying() bool { return p.hold != nil && p.hold.stage == replayingLog }

// checkHoldHasStoppedEtcd checks the promise that Hold's answer makes.
func (w *world) checkHoldHasStoppedEtcd(p *process) {
	if p.etcd != nil {
		w.broken("S1: %s replays its log while etcd runs on it", p.m.name)
	}
}

// checkHoldKeepsEtcdStopped checks a start of etcd. A write that etcd took after the
// replay began would be missing from the new cluster.
func (w *world) checkHoldKeepsEtcdStopped(p *process) {
	stopped := p.hold != nil && p.hold.stage != stoppingEtcd
	if stopped && p.m.disk.data.group == p.hold.attempt.old {
		w.broken("S1: %s starts etcd on data from which a recovery is building", p.m.name)
	}
}

// checkHoldRefusesCommand checks the answer to an operator's command.
func (w *world) checkHoldRefusesCommand(p *process, verdict joinflow.Verdict) {
	if !p.isReplaying() {
		return
	}
	if verdict.Refusal == nil {
		w.broken("%s accepts %s in the middle of a recovery", p.m.name, p.intent)
	}
	w.reach(pathHoldRefusesCommand)
}

package sim

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
	"github.com/etcdsupervisor/etcd-supervisor/internal/recovery"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// recoveryKind is the command with which an operator recovers a cluster.
type recoveryKind int

const (
	forceQuorum recoveryKind = iota
	restoreSnapshot
)

// attempt is a recovery whose plan the operator has accepted.
type attempt struct {
	plan api.RecoveryPlan
	// old is the group that it replaces.
	old *raftGroup
	// loss is what the operator gives up of that group's log.
	loss loss
}

// restore runs `snapshot restore`. It needs no hold, since it does not read the old data.
func (w *world) restore(m *machine) {
	if a := w.planRecovery(m, restoreSnapshot); a != nil {
		m.p.commitRecovery(a)
	}
}

// forceAtOnce runs `force-quorum` with a replay that takes no time, and so needs no hold.
// It keeps a story short.
func (w *world) forceAtOnce(m *machine) {
	if a := w.planRecovery(m, forceQuorum); a != nil {
		a.includeReplayed(m.disk.data)
		m.p.commitRecovery(a)
	}
}

// includeReplayed adds the node's own log to the accepted loss. The new cluster is built
// from that log, which may have grown since the plan was made.
func (a *attempt) includeReplayed(d *data) {
	a.plan.Accepted = a.plan.Accepted.Max(d.logEnd().Position())
	a.loss.include(d)
}

// planRecovery asks the real planner. It returns nil if the recovery does not go ahead.
func (w *world) planRecovery(m *machine, kind recoveryKind) *attempt {
	stateFile := m.disk.stateFile
	if m.p == nil || m.busy() || stateFile == nil || stateFile.Install != "" || stateFile.ClusterID == 0 {
		return nil
	}
	situation := m.p.situation()
	old := w.groupWithID(situation.Self.ClusterID)
	plan, refusal := recovery.PlanForce(situation)
	if kind == restoreSnapshot {
		plan, refusal = recovery.PlanRestore(situation, recovery.Origin{})
	}
	if refusal != nil {
		w.tell(m, "refuses to recover: %s", refusal.Message)
		return nil
	}
	a := &attempt{plan: plan, old: old, loss: m.p.visibleLoss(old)}
	w.checkPlan(m.p, kind, a)
	if w.over() {
		return nil
	}
	if old != w.currentGroup() || plan.Replaces == 0 {
		return nil // It would make a rival cluster, and only an operator can choose between two.
	}
	if kind == restoreSnapshot && plan.Accepted == cluster.Everything() {
		a.loss = totalLoss
	}
	if m.disk.trust == nil {
		w.undecidable("a restore without the CAs of the cluster that it replaces")
	}
	return a
}

// situation gathers what the planner needs, as the daemon does.
func (p *process) situation() recovery.Situation {
	own := p.recoveryStatus()
	situation := recovery.Situation{Self: p.flow.Self(), Log: own.Log}
	situation.Self.Etcd = own.Node.Etcd
	for _, other := range p.answeringPeers() {
		situation.Others = append(situation.Others, other.recoveryStatus())
	}
	return situation
}

// answeringPeers returns the other processes that p can reach, and that trust it.
func (p *process) answeringPeers() []*process {
	var peers []*process
	for _, m := range p.w.machines {
		if m != p.m && m.p != nil && p.trusts(p.reach(m.endpoints.SupervisorURL)) {
			peers = append(peers, m.p)
		}
	}
	return peers
}

// recoveryStatus is what the node tells one that plans a recovery.
func (p *process) recoveryStatus() wire.RecoveryStatus {
	self := p.flow.Self()
	status := wire.RecoveryStatus{URL: self.SupervisorURL, Node: self.NodeStatus, History: self.History}
	g, err := p.current()
	status.Node.Etcd.Quorum = err == nil
	if err == nil {
		status.Members = g.now().members
	}
	if d := p.m.disk.data; d != nil && d.memberID == self.MemberID {
		status.Log = new(d.logEnd())
	}
	return status
}

// commitRecovery builds the new cluster, and has the join loop put it in place.
func (p *process) commitRecovery(a *attempt) {
	w := p.w
	memberID := w.newID()
	g := w.newGroup()
	g.replaces = a.old
	g.loss = a.loss
	p.m.disk.staged = w.newData(g, memberID)
	p.bootstrap(p.m.disk.staged)
	p.m.forced = p.m.disk.data

	w.tell(p.m, "is told to recover")
	p.submit(joinflow.Command{
		Intent: joinflow.IntentRecover,
		Recovery: joinflow.Recovery{
			Replacement: cluster.Replacement{Of: a.plan.Replaces, By: g.id, Accepted: a.plan.Accepted, At: w.now},
			PlannedIn:   a.old.id,
			MemberID:    memberID,
			Folder:      "built",
		},
	})
	p.step(1 + w.rand.IntN(8))
	if w.recovered != g {
		// Two steps stop etcd and write the state file. So the recovery takes effect in
		// this round or, after a crash, never.
		p.step(2)
	}
}

package sim

import (
	"context"
	"math"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/recovery"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// In the model every entry is a write, so a log's length is its revision.

func (p *process) Measure(context.Context) (cluster.Position, error) {
	return cluster.Position{Revision: int64(p.m.disk.data.index)}, nil
}

func (p *process) Install(string) error {
	return p.durably(true, func() {
		if d := &p.m.disk; d.built != nil {
			if d.data != nil {
				p.w.broken("S1: %s installs over its data", p.m.name)
			}
			d.data, d.built = d.built, nil
		}
	})
}

func (p *process) survivor() wire.RecoveryStatus {
	self := p.flow.Self()
	s := wire.RecoveryStatus{URL: self.SupervisorURL, Node: self.NodeStatus, History: self.History}
	g, err := p.current()
	if err == nil {
		s.Members = g.now().members
	}
	if s.Node.Etcd.Quorum = err == nil; p.m.disk.data != nil && p.m.disk.data.memberID == self.MemberID {
		s.Log = &cluster.LogEnd{Index: uint64(p.m.disk.data.index), Revision: int64(p.m.disk.data.index)}
	}
	return s
}

// recoverOn is the operator's command, with the real plan and the real join loop.
func (w *world) recoverOn(m *machine, restore bool) {
	p := m.p
	if p == nil || p.verdict != nil || m.disk.record == nil || m.disk.record.Install != "" || m.disk.record.ClusterID == 0 {
		return
	}
	own := p.survivor()
	s := recovery.Situation{Self: p.flow.Self(), Log: own.Log}
	s.Self.Etcd = own.Node.Etcd
	old := w.groups[slices.IndexFunc(w.groups, func(g *raftGroup) bool { return g.id == s.Self.ClusterID })]
	// What the operator may fairly be told of, found without the plan's help.
	accepted, successor := 0, false
	for _, other := range w.machines {
		if other.p == nil || other != m && !p.trusts(p.reach(other.endpoints.SupervisorURL)) {
			continue
		}
		if other != m {
			s.Others = append(s.Others, other.p.survivor())
		}
		if d := other.disk.data; d != nil && d.group == old && (other == m || other.p.flow.Self().Phase.IsMember()) {
			accepted = max(accepted, d.index)
		}
		successor = successor || other.disk.record != nil && old != w.live() && other.p.flow.Self().ClusterID == w.live().id && len(other.disk.record.History) > 0
	}
	plan, refusal := recovery.PlanForce(s)
	if restore {
		plan, refusal = recovery.PlanRestore(s, recovery.Origin{})
	}
	switch _, err := p.current(); {
	case refusal != nil:
		w.tell(m, "refuses to recover: %s", refusal.Message)
		return
	case successor:
		w.broken("S2: %s recovers a cluster whose successor answers it", m.name)
	case !restore && err == nil:
		w.broken("%s forces a quorum that exists", m.name)
	case old != w.live() || plan.Replaces == 0:
		return // A rival would be made, which only the operator can settle.
	case restore && plan.Accepted == cluster.Everything():
		accepted = math.MaxInt
	case restore && err == nil:
		w.broken("%s restores over a running cluster that will not follow", m.name)
	case !restore:
		plan.Accepted.Revision = max(plan.Accepted.Revision, s.Log.Revision)
	}
	if m.disk.trust == nil {
		w.undecidable("a restore without the CAs of the cluster that it replaces")
	}
	self := cluster.Member{ID: w.newID(), Name: m.name, Endpoints: cluster.Endpoints{PeerURL: m.endpoints.PeerURL}}
	g := &raftGroup{id: w.newID(), log: []*state{{}, {members: cluster.Members{self}}}, logs: map[cluster.ID]int{}, replaces: old, accepted: accepted}
	w.groups, w.births = append(w.groups, g), w.births+1
	m.disk.built, m.forced = &data{group: g, memberID: self.ID, birth: w.births, index: 1}, m.disk.data
	w.tell(m, "is told to recover")
	p.verdict, _ = p.flow.Submit(joinflow.Command{Intent: joinflow.IntentRecover, Actor: "operator", Recovery: joinflow.Recovery{
		Replacement: cluster.Replacement{Of: plan.Replaces, By: g.id, Accepted: plan.Accepted, At: w.now}, Was: old.id, MemberID: self.ID, Folder: "built",
	}})
	p.step(1 + w.rand.IntN(8))
	if w.recovered != g { // The command has not taken effect, and does not later.
		p.step(2)
	}
}

// unaccepted reports whether data of a replaced group has writes whose loss the
// operator has not accepted.
func (w *world) unaccepted(d *data) bool {
	for g := w.recovered; g != nil; g = g.replaces {
		if g.replaces == d.group {
			return d.index > g.accepted
		}
	}
	return false
}

// checkSuperseded checks S1 when a member of a replaced group gives up its data.
func (w *world) checkSuperseded(p *process) {
	if d := p.m.disk.data; d != p.m.forced && w.unaccepted(d) && d.group.now().members.Has(d.memberID) {
		w.broken("S1: %s gives up writes whose loss nobody has accepted", p.m.name)
	}
}

// overrule is the operator's answer to Superseded, which only such writes may need.
func (w *world) overrule(m *machine) {
	if p := m.p.flow.Self().Problem; p != nil && p.Reason == problem.Superseded && p.Severity == problem.Critical && m.p.verdict == nil {
		if d := m.disk.data; d == nil || !w.unaccepted(d) {
			w.broken("%s waits for an operator, though it has no write to lose", m.name)
		}
		w.tell(m, "is told: rejoin --force")
		m.forced = m.disk.data
		m.p.verdict, _ = m.p.flow.Submit(joinflow.Command{Intent: joinflow.IntentRejoin, Force: true, Actor: "operator"})
	}
}

// runDisaster plays a schedule in which machines die or are cut off in any
// number, and an operator recovers the cluster on any of them.
func (w *world) runDisaster() {
	w.define([]int{3, 3, 4, 5}[w.rand.IntN(4)], true)
	for _, m := range w.machines {
		w.start(m)
	}
	w.settle()
	w.faulty = true
	for i := 0; i < 22 && !w.over(); i++ {
		m := w.machines[w.rand.IntN(len(w.machines))]
		switch kind := w.rand.IntN(10); {
		case kind < 2:
			w.crash(m)
		case kind < 4:
			m.side = 1 - m.side
			w.tell(m, "is on side %d of the network", m.side)
		case kind == 4:
			m.slow = !m.slow
		case kind == 5 && w.recovered == nil && w.tolerates(m):
			w.wipe(m)
		case kind > 6 && !slices.ContainsFunc(w.machines, func(m *machine) bool { return m.p != nil && m.p.verdict != nil }):
			w.recoverOn(m, kind == 9)
		}
		for _, m := range w.machines {
			if w.chance(0.2) {
				w.start(m)
			}
		}
		if w.round(); w.chance(0.5) {
			w.write()
		}
	}
	if !w.over() {
		w.heal()
		w.settle()
	}
}

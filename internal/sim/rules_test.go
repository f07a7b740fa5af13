package sim

import (
	"fmt"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const unnoticed = "a rollback that etcd did not notice"

// broken ends the schedule with a violation. The rules look at the world as it
// is, never at what a node believes.
func (w *world) broken(format string, args ...any) {
	if w.violation == "" && w.exemption == "" {
		w.violation = fmt.Sprintf(format, args...)
	}
}

// undecidable ends the schedule in one of the cases that no node can decide.
func (w *world) undecidable(why string) {
	if w.violation == "" && w.exemption == "" {
		w.exemption = why
	}
}

func (w *world) over() bool { return w.violation != "" || w.exemption != "" }

// live returns the cluster that has committed anything, or its latest successor.
func (w *world) live() *raftGroup {
	if w.recovered != nil {
		return w.recovered
	}
	if i := slices.IndexFunc(w.groups, func(g *raftGroup) bool { return len(g.log) > 1 }); i >= 0 {
		return w.groups[i]
	}
	return nil
}

// found creates a cluster, and checks S2.
func (w *world) found(p *process) {
	m := p.m
	switch {
	case m.disk.data != nil:
		w.broken("S1: %s founds over its data", m.name)
	case m.token == joinflow.FullToken || len(p.settings.Servers) > 0 || m.disk.used:
		w.broken("S2: %s founds, though it has a full token, is told to join or has been a member", m.name)
	case w.live() != nil && (m.claimable || len(p.settings.InitialServers) > 0):
		w.broken("S2: %s founds a second cluster", m.name)
	case w.live() != nil:
		w.undecidable("a wiped founder that no member can reach or lists")
	}
	g := &raftGroup{id: w.newID(), log: []*state{{}}, logs: map[cluster.ID]int{}}
	w.groups = append(w.groups, g)
	w.births++
	m.disk.data = &data{group: g, memberID: w.newID(), birth: w.births}
	if w.fault(0.15) {
		// Killed just after it created its WAL, etcd will never get ready on it.
		w.crash(m)
		return
	}
	self := cluster.Member{ID: m.disk.data.memberID, Name: m.name, Endpoints: cluster.Endpoints{PeerURL: p.endpoints.PeerURL}}
	g.log, m.disk.data.index = append(g.log, &state{members: cluster.Members{self}}), 1
}

// checkStart checks S4.
func (w *world) checkStart(p *process) {
	d := p.m.disk.data
	if d == nil {
		w.broken("S4: %s starts etcd without data", p.m.name)
		p.m.disk.data = &data{group: w.groups[0]}
		return
	}
	if birth, ran := d.group.logs[d.memberID]; ran && birth != d.birth {
		w.broken("S4: %s runs a member ID on another log than its first", p.m.name)
	}
	d.group.logs[d.memberID] = d.birth
	if r := p.m.disk.record; r != nil && r.History.Replaces(d.group.id) {
		w.broken("%s starts etcd for a cluster that it knows to be replaced", p.m.name)
	}
	if r := p.m.disk.record; r != nil && r.RolledBack != "" || p.exit != nil && p.exit.Kind == cluster.ExitRolledBack {
		w.broken("S4: %s starts etcd on a log that it knows to be rolled back", p.m.name)
	} else if d.rolledBack && d.group.matched[d.memberID] <= d.index {
		w.undecidable(unnoticed)
	}
	original := p.m.copyOf
	if original == nil || !d.group.now().members.Has(d.memberID) || original.disk.data == nil || original.disk.data.memberID != d.memberID {
		return
	}
	if w.noteDisturbance(); w.disturbedAt < w.copiedAt {
		w.broken("S4: a copy of the live member %s starts etcd", original.name)
	}
	w.undecidable("a copy started while its original was away and the rest had no quorum")
}

// checkGivenUp checks S1 when data is set aside or deleted.
func (w *world) checkGivenUp(p *process) {
	d := p.m.disk.data
	switch {
	case d == nil:
	case p.etcd != nil:
		w.broken("S1: %s moves its data from under etcd", p.m.name)
	case d.group != w.live() && w.recovered != nil:
		w.checkSuperseded(p)
	case d.group.now().members.Has(d.memberID):
		w.broken("S1: %s gives up its data while the cluster counts on it", p.m.name)
	}
}

// checkChange checks S3, and that nobody is dropped or let in against the rules.
func (w *world) checkChange(g *raftGroup, c cluster.Change) {
	members := g.now().members
	target := w.around(g.leader, cluster.Members{c.Member})
	switch c.Kind {
	case cluster.ChangeAdd:
		for _, m := range w.machines {
			if m.banned && m.disk.record != nil && m.disk.record.MemberID == c.Member.ID && !w.recordsLost {
				w.broken("%s is added again after it was removed for good", m.name)
			}
		}
	case cluster.ChangePromote:
		if len(target) == 0 || !target[0].ready || target[0].d.index < g.committedAtStep {
			w.broken("S3: %s is promoted while dead, mute or behind", c.Member.Name)
		}
		if slices.ContainsFunc(members.Voters(), func(m cluster.Member) bool { return m.Name == c.Member.Name }) {
			w.broken("two voters are called %s", c.Member.Name)
		}
	case cluster.ChangeRemove:
		rest := members.Voters().Without(c.Member.ID)
		if len(w.around(g.leader, rest)) < cluster.Quorum(len(rest)) {
			w.broken("S3: removing %s costs quorum", c.Member.Name)
		}
		if c.Member.ID == g.leader.d.memberID {
			w.broken("the leader removes itself")
		}
		req := w.serving
		asked := req != nil && (req.Op == wire.OpRemove || len(target) > 0 && req.From.Endpoints == target[0].p.endpoints)
		if len(target) > 0 && target[0].follows == g.leader && !asked {
			w.broken("the live member %s is evicted", c.Member.Name)
		}
		if req != nil && req.Op == wire.OpRemove && !w.removable[req.Actor].Has(c.Member.ID) {
			w.broken("%s is removed by a command that ended before it joined", c.Member.Name)
		}
		if original := w.copied; original != nil && req != nil && req.From.Endpoints == original.endpoints && req.From.MemberID == c.Member.ID {
			if original = original.copyOf; original.p != nil && !w.cut(g.leader.p.m, original) && original.p.flow.Self().SpeaksFor(g.id, c.Member.ID) {
				w.broken("a copy displaces %s, which answers the leader", original.name)
			}
		}
		if req == nil && !c.Member.Learner && len(rest)%2 == 0 {
			w.broken("%d voters shrink by themselves", len(rest)+1)
		}
	case cluster.ChangeAddress, cluster.ChangeHandOver:
	}
}

// commanded reports whether an operator's command is at work on a machine that
// has a record. It may be a rejoin, which overrides a removal.
func (m *machine) commanded() bool {
	return m.disk.record.Actor != "" || m.p != nil && m.p.verdict != nil
}

// noteRemoval holds the cluster to an operator's removal from the moment that it
// commits, whether or not the operator hears of it.
func (w *world) noteRemoval(c cluster.Change) {
	for _, m := range w.machines {
		r := m.disk.record
		if c.Kind == cluster.ChangeRemove && w.serving != nil && w.serving.Op == wire.OpRemove &&
			r != nil && r.MemberID == c.Member.ID && !m.commanded() {
			m.banned = true
		}
	}
}

// tolerates reports whether the cluster survives the loss of a machine's data,
// whichever of its learners are promoted meanwhile.
func (w *world) tolerates(victim *machine) bool {
	g := w.live()
	if g == nil || g.pending != nil || w.copied != nil {
		return false
	}
	intact := g.now().members.Voters().Where(func(listed cluster.Member) bool {
		return slices.ContainsFunc(w.machines, func(m *machine) bool {
			d := m.disk.data
			return m != victim && d != nil && d.memberID == listed.ID && !d.corrupt && !d.rolledBack
		})
	})
	return len(intact) >= cluster.Quorum(len(g.now().members.Voters()))
}

// unconverged says what is still wrong, or nothing.
func (w *world) unconverged() string {
	g := w.live()
	if g == nil || !w.hasQuorum(g) || g.pending != nil {
		return "there is no quorum"
	}
	members, alive := g.now().members, 0
	for _, m := range w.machines {
		if m.destroyed {
			continue
		}
		alive++
		self := m.p.flow.Self()
		entry, listed := members.Find(self.MemberID)
		if !listed || entry.Learner || self.Phase != cluster.PhaseVoter || !self.Etcd.Serving() || entry.Endpoints != m.endpoints || m.p.verdict != nil {
			return m.name + " is not a voter, listed where it is"
		}
	}
	if len(members) != len(members.Voters()) || len(members) > alive && len(members)%2 == 0 {
		return "an entry is left that should have been evicted"
	}
	return ""
}

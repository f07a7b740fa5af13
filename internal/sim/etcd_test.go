package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

var errTimeout = errors.New("etcdserver: request timed out")

// state is the replicated state after some entry. It is never modified.
type state struct {
	members cluster.Members
	spent   []cluster.ID
	records []cluster.MemberRecord
}

// raftGroup is one etcd cluster. Its log holds committed entries only; a disk
// holds a prefix of it.
type raftGroup struct {
	id     cluster.ID
	log    []*state
	leader *etcd
	term   uint64
	// matched is how much the leader knows each member to hold.
	matched         map[cluster.ID]int
	committedAtStep int
	// pending is a change whose caller has timed out, and which may yet commit.
	pending *cluster.Change
	// logs is the one log that each member ID has ever run on.
	logs    map[cluster.ID]int
	noSpace bool
	// replaces is the group that a recovery made this one from, and accepted how
	// many entries of its log the operator gave up.
	replaces *raftGroup
	accepted int
}

func (g *raftGroup) now() *state { return g.log[len(g.log)-1] }

// data is an etcd directory.
type data struct {
	group    *raftGroup
	memberID cluster.ID
	// birth tells one log from another; a copy keeps it.
	birth, index        int
	corrupt, rolledBack bool
}

func (d *data) state() *state { return d.group.log[d.index] }

// etcd is a running child.
type etcd struct {
	p               *process
	d               *data
	follows         *etcd
	ready, upToDate bool
}

func (e *etcd) running() bool { return e != nil && e.p.etcd == e && !e.p.dead }

// knows reports whether e would dial the address at which other listens.
func (e *etcd) knows(other *etcd) bool {
	m, listed := e.d.state().members.Find(other.d.memberID)
	url := other.p.endpoints.PeerURL
	return listed && (m.PeerURL == url || e.p.PeerView().Moved(e.d.group.id, cluster.Members{m})[m.ID] == url)
}

// linked is true if either side can dial: a moved member dials out.
func (w *world) linked(a, b *etcd) bool {
	return a == b || a.d.group == b.d.group && !w.cut(a.p.m, b.p.m) && (a.knows(b) || b.knows(a))
}

// around returns the running etcds of a list's members that e can talk to.
func (w *world) around(e *etcd, members cluster.Members) (reached []*etcd) {
	for _, m := range w.machines {
		if other := m.etcd(); other != nil && members.Has(other.d.memberID) && w.linked(e, other) {
			reached = append(reached, other)
		}
	}
	return reached
}

func (w *world) hasQuorum(g *raftGroup) bool {
	voters := g.now().members.Voters()
	return g.leader.running() && voters.Has(g.leader.d.memberID) && len(w.around(g.leader, voters)) >= cluster.Quorum(len(voters))
}

// raftTick is what etcd does by itself between two rounds.
func (w *world) raftTick() {
	for _, m := range w.machines {
		if e := m.etcd(); e != nil {
			w.checkHealth(e)
		}
	}
	for _, g := range w.groups {
		if !w.hasQuorum(g) {
			w.elect(g)
		}
		w.commitPending(g)
		w.replicate(g, false)
	}
}

func (w *world) commitPending(g *raftGroup) {
	if c := g.pending; g.leader != nil && c != nil {
		g.pending = nil
		_ = w.apply(g, *c)
	}
}

func (w *world) checkHealth(e *etcd) {
	if e.d.corrupt || e.p.m.misconfigured {
		e.p.exited(cluster.ExitCrashed)
		return
	}
	for _, m := range w.machines {
		other := m.etcd()
		if other == nil || other == e || other.d.group != e.d.group || w.cut(e.p.m, m) {
			continue
		}
		// A removed member is told so. So, wrongly, is one that asks an address for
		// the vote of a member that is no longer there.
		misled := e.follows == nil && slices.ContainsFunc(e.d.state().members, func(listed cluster.Member) bool {
			return listed.PeerURL == other.p.endpoints.PeerURL && listed.ID != other.d.memberID
		})
		if e.knows(other) && slices.Contains(other.d.state().spent, e.d.memberID) || misled && w.chance(0.2) {
			e.p.exited(cluster.ExitExpelled)
			return
		}
	}
}

// elect follows raft: each candidate goes by its own list, and gets the votes of
// those whose log is no longer.
func (w *world) elect(g *raftGroup) {
	g.leader = nil
	first := w.rand.IntN(len(w.machines))
	for i := range w.machines {
		e := w.machines[(first+i)%len(w.machines)].etcd()
		if e == nil || e.d.group != g {
			continue
		}
		voters := e.d.state().members.Voters()
		votes := slices.DeleteFunc(w.around(e, voters), func(v *etcd) bool { return v.d.index > e.d.index })
		if !voters.Has(e.d.memberID) || len(votes) < cluster.Quorum(len(voters)) {
			continue
		}
		if slices.ContainsFunc(w.machines, func(m *machine) bool { return m.etcd() != nil && m.etcd().d.rolledBack }) {
			w.undecidable(unnoticed)
		}
		if e.d.index < len(g.log)-1 {
			w.broken("S1: %s is elected without entries that were acknowledged", e.p.m.name)
		}
		g.leader, g.term, g.matched = e, g.term+1, map[cluster.ID]int{}
		if w.chance(0.5) {
			g.pending = nil
		}
		return
	}
}

// replicate brings followers up to date: all that a commit needs, and the rest
// as luck has it.
func (w *world) replicate(g *raftGroup, committing bool) {
	members := g.now().members
	if committing {
		members = g.log[len(g.log)-2].members
	}
	needed := 0
	if committing {
		needed = cluster.Quorum(len(members.Voters())) - 1
		g.leader.d.index = len(g.log) - 1
	}
	for _, m := range w.machines {
		e := m.etcd()
		if e == nil || e.d.group != g {
			continue
		}
		entry, listed := members.Find(e.d.memberID)
		if e.follows = g.leader; g.leader == nil || !listed || !w.linked(g.leader, e) {
			e.follows, e.upToDate = nil, false
			continue
		}
		if g.matched[entry.ID] > e.d.index {
			e.p.exited(cluster.ExitRolledBack)
			continue
		}
		if e != g.leader && !entry.Learner && needed > 0 {
			needed--
		} else if e != g.leader && (committing || m.slow) && w.chance(0.7) {
			continue
		}
		e.catchUp()
	}
	if !committing && g.leader != nil {
		w.publish(g)
	}
}

func (e *etcd) catchUp() {
	g := e.d.group
	e.d.index, e.upToDate = len(g.log)-1, true
	g.matched[e.d.memberID] = e.d.index
}

// publish makes a member ready, by a commit that sets its client URL.
func (w *world) publish(g *raftGroup) {
	for _, m := range w.machines {
		if e := m.etcd(); e != nil && e.d.group == g && e.upToDate && !e.ready && w.hasQuorum(g) {
			next := *g.now()
			next.members = slices.Clone(next.members)
			for i := range next.members {
				if next.members[i].ID == e.d.memberID {
					next.members[i].ClientURL = e.p.endpoints.ClientURL
				}
			}
			w.commit(g, &next)
			e.catchUp()
			e.ready = true
		}
	}
}

func (w *world) commit(g *raftGroup, next *state) {
	g.log = append(g.log, next)
	w.replicate(g, true)
}

// apply commits a change as etcd would, with no check of its wisdom.
func (w *world) apply(g *raftGroup, c cluster.Change) error {
	next := *g.now()
	next.members = slices.Clone(next.members)
	i := slices.IndexFunc(next.members, func(m cluster.Member) bool { return m.ID == c.Member.ID })
	taken := slices.ContainsFunc(next.members.Without(c.Member.ID), func(m cluster.Member) bool { return m.PeerURL == c.Member.PeerURL })
	switch {
	case (c.Kind == cluster.ChangeAdd) != (i < 0) || slices.Contains(next.spent, c.Member.ID):
		return errors.New("membership: ID exists, was removed or is not found")
	case taken && (c.Kind == cluster.ChangeAdd || c.Kind == cluster.ChangeAddress):
		return errors.New("membership: peerURL exists")
	case c.Kind == cluster.ChangeAdd:
		next.members = append(next.members, cluster.Member{ID: c.Member.ID, Name: c.Member.Name, Learner: true, Endpoints: cluster.Endpoints{PeerURL: c.Member.PeerURL}})
		slices.SortFunc(next.members, func(a, b cluster.Member) int { return cmp.Compare(a.ID, b.ID) })
	case c.Kind == cluster.ChangePromote:
		next.members[i].Learner = false
	case c.Kind == cluster.ChangeAddress:
		next.members[i].PeerURL = c.Member.PeerURL
	case c.Kind == cluster.ChangeRemove:
		next.members, next.spent = slices.Delete(next.members, i, i+1), append(slices.Clip(next.spent), c.Member.ID)
	}
	w.tell(g.leader.p.m, "etcd commits: %s %s", c.Kind, c.Member.Name)
	w.commit(g, withRecords(next, next.records))
	return nil
}

// withRecords joins the members with their records, as the child does.
func withRecords(s state, records []cluster.MemberRecord) *state {
	s.records, s.members = records, slices.Clone(s.members)
	for i := range s.members {
		m := &s.members[i]
		m.NodeID, m.SupervisorURL = "", ""
		for _, r := range records {
			if r.MemberID == m.ID {
				m.NodeID, m.SupervisorURL = r.NodeID, r.SupervisorURL
			}
		}
	}
	return &s
}

// visibleRecords returns those that the child looks up.
func (s *state) visibleRecords(about cluster.ID) []cluster.MemberRecord {
	return slices.DeleteFunc(slices.Clone(s.records), func(r cluster.MemberRecord) bool {
		return r.MemberID != about && !s.members.Has(r.MemberID) && !slices.Contains(s.spent, r.MemberID)
	})
}

// The rest is the child as a process's runners see it.

func (p *process) Status() cluster.EtcdStatus {
	s := cluster.EtcdStatus{EtcdSummary: cluster.EtcdSummary{State: cluster.EtcdStopped}, Exit: p.exit}
	e := p.etcd
	if e == nil {
		return s
	}
	now := e.d.state()
	s.State, s.Ready, s.Quorum = cluster.EtcdRunning, e.ready, e.follows != nil && e.upToDate
	s.ClusterID, s.MemberID, s.Term, s.Members, s.Records = e.d.group.id, e.d.memberID, e.d.group.term, now.members, now.visibleRecords(0)
	if e.follows != nil {
		s.Leader = e.follows.d.memberID
	}
	if e.follows == e {
		for _, m := range p.w.machines {
			if other := m.etcd(); other != nil && other != e && other.follows == e {
				s.Active = append(s.Active, other.d.memberID)
			}
		}
	}
	return s
}

func (p *process) exited(kind cluster.ExitKind) {
	streak := 1
	if p.exit != nil && p.exit.Kind == kind {
		streak += p.exit.Streak
	}
	p.w.tell(p.m, "etcd exits: %s", kind)
	p.etcd, p.exit = nil, &cluster.Exit{Kind: kind, Cause: string(kind), Streak: streak, RetryAt: p.w.now}
	if kind == cluster.ExitCrashed && streak >= 3 {
		p.exit.Files = p.examine()
	}
}

// examine is the check of the files that follows repeated crashes.
func (p *process) examine() *cluster.Examination {
	switch {
	case p.w.fault(0.2):
		return &cluster.Examination{Verdict: cluster.FilesUnchecked, Detail: "the helper was killed"}
	case p.m.disk.data.corrupt:
		return &cluster.Examination{Verdict: cluster.FilesDamaged, Detail: "a page is bad"}
	}
	return &cluster.Examination{Verdict: cluster.FilesSound}
}

func (p *process) Start(found bool) error {
	return p.durably(false, func() {
		if found {
			p.w.found(p)
		}
		p.w.checkStart(p)
		p.etcd = &etcd{p: p, d: p.m.disk.data}
	})
}

func (p *process) Stop() { p.etcd, p.exit = nil, nil }

func (p *process) CheckPorts(context.Context) *problem.Problem { return nil }

// current makes a linearizable read.
func (p *process) current() (*raftGroup, error) {
	e := p.etcd
	if !e.running() || e.follows == nil || e.follows != e.d.group.leader || !p.w.hasQuorum(e.d.group) || !p.w.linked(e, e.follows) ||
		!e.d.group.now().members.Has(e.d.memberID) || e != e.follows && p.m.slow && e.d.index < len(e.d.group.log)-1 {
		return nil, errTimeout
	}
	e.catchUp()
	return e.d.group, nil
}

func (p *process) View(_ context.Context, about cluster.ID) (cluster.View, error) {
	g, err := p.current()
	if err != nil {
		return cluster.View{}, err
	}
	view := cluster.View{EtcdStatus: p.Status(), Spent: slices.Contains(g.now().spent, about)}
	view.Records = g.now().visibleRecords(about)
	return view, nil
}

func (p *process) Change(_ context.Context, c cluster.Change) (err error) {
	crashed := p.durably(false, func() {
		var g *raftGroup
		w := p.w
		if g, err = p.current(); err != nil {
			return
		}
		// etcd drops a change silently while another is in flight.
		if err = errTimeout; g.leader != p.etcd || g.term != c.Term || !g.now().members.SameInRaft(c.Basis) || g.pending != nil {
			return
		}
		w.checkChange(g, c)
		switch {
		case c.Kind == cluster.ChangeHandOver:
			for _, heir := range w.around(g.leader, cluster.Members{c.Member}) {
				heir.catchUp()
				g.leader, g.term, err = heir, g.term+1, nil
			}
			w.replicate(g, false)
		case w.fault(0.05):
			g.pending = &c
		default:
			if err = w.apply(g, c); err == nil {
				w.noteRemoval(c)
			}
			if w.fault(0.05) {
				err = errTimeout
			}
		}
	})
	return cmp.Or(crashed, err)
}

func (p *process) Record(_ context.Context, r cluster.MemberRecord) error {
	return p.rewriteRecord(r.MemberID, r)
}

func (p *process) Forget(_ context.Context, id cluster.ID) error { return p.rewriteRecord(id) }

func (p *process) rewriteRecord(id cluster.ID, with ...cluster.MemberRecord) (err error) {
	crashed := p.durably(false, func() {
		g, _ := p.current()
		if g != nil {
			p.w.commitPending(g) // It is earlier in the log.
		}
		if g, err = p.current(); err == nil && g.noSpace && len(with) > 0 {
			err = errors.New("mvcc: database space exceeded")
		} else if err == nil {
			records := slices.DeleteFunc(slices.Clone(g.now().records), func(r cluster.MemberRecord) bool { return r.MemberID == id })
			p.w.commit(g, withRecords(*g.now(), append(records, with...)))
			p.etcd.catchUp()
		}
	})
	return cmp.Or(crashed, err)
}

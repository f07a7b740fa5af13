package sim

import (
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// These chances belong to a healthy etcd, so they apply in stories too.
const (
	// chanceToLag is how often a follower that no commit needs falls behind.
	chanceToLag = 0.7
	// chanceToDropPending is how often an election loses a change that was in flight.
	chanceToDropPending = 0.5
	// chanceOfFalseExpulsion is how often, in a round, a misdirected vote request is answered.
	chanceOfFalseExpulsion = 0.2
)

// state is the replicated state after some entry. It is never modified.
type state struct {
	members cluster.Members
	// spent holds the IDs of removed members, which etcd never accepts again.
	spent   []cluster.ID
	records []cluster.MemberRecord
}

// withRecords returns the state with other member records, and joins the members
// with them as the child does.
func withRecords(s state, records []cluster.MemberRecord) *state {
	s.records = records
	s.members = slices.Clone(s.members)
	for i := range s.members {
		member := &s.members[i]
		member.NodeID = ""
		member.SupervisorURL = ""
		for _, record := range records {
			if record.MemberID == member.ID {
				member.NodeID = record.NodeID
				member.SupervisorURL = record.SupervisorURL
			}
		}
	}
	return &s
}

// raftGroup is one etcd cluster.
type raftGroup struct {
	id cluster.ID
	// log holds the committed entries. The one at index 0 is empty.
	log    []*state
	leader *etcd
	term   uint64
	// matched is the index up to which the leader knows each member to hold the log.
	matched map[cluster.ID]int
	// pending is a change whose caller has timed out, and which may still commit.
	pending *cluster.Change
	// noSpace means that the database is full.
	noSpace bool
	// termStarts holds the index at which each entry term after the first begins.
	termStarts []int
	// diverged means that the leader has taken writes which it could not commit.
	diverged bool

	// The remaining fields are for the rules.

	// committedAtStep is the last index when the present step began.
	committedAtStep int
	// firstLogIDs holds the log on which each member ID first ran.
	firstLogIDs map[cluster.ID]int
	// replaces is the group from which a recovery made this one.
	replaces *raftGroup
	// loss is what the operator gave up of that group's log.
	loss loss
}

// newGroup adds a cluster that has committed nothing.
func (w *world) newGroup() *raftGroup {
	g := &raftGroup{id: w.newID(), log: []*state{{}}, firstLogIDs: map[cluster.ID]int{}}
	w.groups = append(w.groups, g)
	return g
}

// bootstrap commits a group's first entry, which lists the process as the only member.
func (p *process) bootstrap(d *data) {
	self := cluster.Member{ID: d.memberID, Name: p.m.name, Endpoints: cluster.Endpoints{PeerURL: p.endpoints.PeerURL}}
	d.group.log = append(d.group.log, &state{members: cluster.Members{self}})
	d.index = d.group.lastIndex()
}

func (g *raftGroup) lastIndex() int { return len(g.log) - 1 }

// now returns the state after the last commit.
func (g *raftGroup) now() *state { return g.log[g.lastIndex()] }

// etcd is a running child.
type etcd struct {
	p    *process
	data *data
	// follows is the leader that it is in touch with. A leader follows itself.
	follows *etcd
	// upToDate means that it has caught up since it got in touch with the leader.
	upToDate bool
	// ready means that it has published its client URL, and serves.
	ready bool
}

func (e *etcd) running() bool { return e != nil && e.p.etcd == e && !e.p.dead }

// knows reports whether e would dial the address at which other listens.
func (e *etcd) knows(other *etcd) bool {
	member, listed := e.data.state().members.Find(other.data.memberID)
	if !listed {
		return false
	}
	url := other.p.endpoints.PeerURL
	if member.PeerURL == url {
		return true
	}
	// The supervisor tells its etcd where it has found members that have moved.
	moved := e.p.PeerView().Moved(e.data.group.id, cluster.Members{member})
	return moved[member.ID] == url
}

func (e *etcd) catchUp() {
	g := e.data.group
	e.data.index = g.lastIndex()
	e.data.uncommitted = 0
	e.upToDate = true
	g.matched[e.data.memberID] = e.data.index
}

// etcdIn returns the machine's etcd if it runs as part of the group, or else nil.
func (m *machine) etcdIn(g *raftGroup) *etcd {
	if e := m.etcd(); e != nil && e.data.group == g {
		return e
	}
	return nil
}

// linked reports whether two etcds can exchange raft messages. It is enough that one
// of them can dial, because a member that has moved dials out.
func (w *world) linked(a, b *etcd) bool {
	if a == b {
		return true
	}
	if a.data.group != b.data.group || w.cut(a.p.m, b.p.m) {
		return false
	}
	return a.knows(b) || b.knows(a)
}

// around returns the running etcds of the given members that e can talk to. That
// includes e itself, if it is one of the members.
func (w *world) around(e *etcd, members cluster.Members) []*etcd {
	reached := make([]*etcd, 0, len(members))
	for _, m := range w.machines {
		other := m.etcd()
		if other != nil && members.Has(other.data.memberID) && w.linked(e, other) {
			reached = append(reached, other)
		}
	}
	return reached
}

// hasQuorum reports whether the group has a leader that can commit.
func (w *world) hasQuorum(g *raftGroup) bool {
	if !g.leader.running() {
		return false
	}
	voters := g.now().members.Voters()
	return voters.Has(g.leader.data.memberID) && len(w.around(g.leader, voters)) >= cluster.Quorum(len(voters))
}

// raftTick is what etcd does by itself between two rounds.
func (w *world) raftTick() {
	for _, m := range w.machines {
		if e := m.etcd(); e != nil {
			w.exitIfUnfit(e)
		}
	}
	for _, g := range w.groups {
		if !w.hasQuorum(g) {
			w.elect(g)
		}
		w.commitPending(g)
		w.replicate(g)
	}
}

// exitIfUnfit ends an etcd that cannot run on its data or settings, or that a peer
// says was removed.
func (w *world) exitIfUnfit(e *etcd) {
	if e.data.corrupt || e.p.m.misconfigured {
		e.p.exited(cluster.ExitCrashed)
		return
	}
	for _, m := range w.machines {
		other := m.etcdIn(e.data.group)
		if other == nil || other == e || w.cut(e.p.m, m) {
			continue
		}
		if w.expels(other, e) {
			e.p.exited(cluster.ExitExpelled)
			return
		}
	}
}

// expels reports whether a peer tells e that e was removed. etcd also says so,
// wrongly, to one that asks an address for the vote of a member that is no longer there.
func (w *world) expels(peer, e *etcd) bool {
	if slices.Contains(peer.data.state().spent, e.data.memberID) && e.knows(peer) {
		return true
	}
	if e.follows != nil {
		return false
	}
	misdirected := slices.ContainsFunc(e.data.state().members, func(listed cluster.Member) bool {
		return listed.PeerURL == peer.p.endpoints.PeerURL && listed.ID != peer.data.memberID
	})
	return misdirected && w.chance(chanceOfFalseExpulsion)
}

// elect tries the group's etcds in turn, from a random one, until one wins.
func (w *world) elect(g *raftGroup) {
	g.leader = nil
	first := w.rand.IntN(len(w.machines))
	for i := range w.machines {
		candidate := w.machines[(first+i)%len(w.machines)].etcdIn(g)
		if candidate == nil || !w.winsElection(candidate) {
			continue
		}
		w.checkElected(candidate)
		g.leader = candidate
		g.term++
		g.beginEntryTerm()
		g.matched = map[cluster.ID]int{}
		if w.chance(chanceToDropPending) {
			g.pending = nil
		}
		return
	}
}

// winsElection follows raft: a candidate goes by its own list of voters, and gets
// the votes of those whose log is no longer than its own.
func (w *world) winsElection(candidate *etcd) bool {
	voters := candidate.data.state().members.Voters()
	votes := 0
	for _, voter := range w.around(candidate, voters) {
		if voter.data.index <= candidate.data.index {
			votes++
		}
	}
	return voters.Has(candidate.data.memberID) && votes >= cluster.Quorum(len(voters))
}

// replicate is the leader's heartbeat. It brings every follower up to date, except
// that a slow one may lag.
func (w *world) replicate(g *raftGroup) {
	members := g.now().members
	for _, m := range w.machines {
		e := m.etcdIn(g)
		if e == nil {
			continue
		}
		reached := w.contactFollower(e, members)
		if !reached {
			continue
		}
		lags := e != g.leader && m.slow && w.chance(chanceToLag)
		if !lags {
			e.catchUp()
		}
	}
	if g.leader != nil {
		w.publishClientURLs(g)
	}
}

// commit appends an entry. The leader and as many voters as a quorum needs get it at
// once, and the other members may lag.
func (w *world) commit(g *raftGroup, next *state) {
	// An entry that changes the list is committed by the members before the change.
	members := g.now().members
	g.log = append(g.log, next)
	g.leader.data.index = g.lastIndex()
	votersNeeded := cluster.Quorum(len(members.Voters())) - 1
	for _, m := range w.machines {
		e := m.etcdIn(g)
		if e == nil {
			continue
		}
		reached := w.contactFollower(e, members)
		if !reached {
			continue
		}
		member, _ := members.Find(e.data.memberID)
		switch {
		case e == g.leader:
			e.catchUp()
		case !member.Learner && votersNeeded > 0:
			votersNeeded--
			e.catchUp()
		case !w.chance(chanceToLag):
			e.catchUp()
		}
	}
}

// contactFollower updates whom e follows, and reports whether e can take entries.
// An etcd exits when the leader's message shows that its log was rolled back.
func (w *world) contactFollower(e *etcd, members cluster.Members) bool {
	g := e.data.group
	if g.leader == nil || !members.Has(e.data.memberID) || !w.linked(g.leader, e) {
		e.follows = nil
		e.upToDate = false
		return false
	}
	e.follows = g.leader
	if g.matched[e.data.memberID] > e.data.index {
		e.p.exited(cluster.ExitRolledBack)
		return false
	}
	return true
}

// publishClientURLs makes the members that have caught up ready. As in etcd, each
// needs a commit that sets its client URL.
func (w *world) publishClientURLs(g *raftGroup) {
	for _, m := range w.machines {
		e := m.etcdIn(g)
		if e == nil || !e.upToDate || e.ready || !w.hasQuorum(g) {
			continue
		}
		next := *g.now()
		next.members = slices.Clone(next.members)
		for i := range next.members {
			if next.members[i].ID == e.data.memberID {
				next.members[i].ClientURL = e.p.endpoints.ClientURL
			}
		}
		w.commit(g, &next)
		e.catchUp()
		e.ready = true
	}
}

package sim

import (
	"cmp"
	"errors"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

var (
	errBadMemberID  = errors.New("membership: ID exists, was removed or is not found")
	errPeerURLTaken = errors.New("membership: peerURL exists")
)

// apply commits a change of the member list. Like etcd, it does not ask whether the
// change is safe: it promotes a dead learner, and removes a voter that the quorum needs.
func (w *world) apply(g *raftGroup, change cluster.Change) error {
	if err := g.now().validate(change); err != nil {
		return err
	}
	w.tell(g.leader.p.m, "etcd commits: %s %s", change.Kind, change.Member.Name)
	w.commit(g, g.now().after(change))
	return nil
}

// commitPending commits the change that was in flight, if there is a leader.
func (w *world) commitPending(g *raftGroup) {
	if g.leader == nil || g.pending == nil {
		return
	}
	change := *g.pending
	g.pending = nil
	_ = w.apply(g, change) // Its caller has gone, so nobody hears of a refusal.
}

// handOver makes another member the leader, if the leader can reach it.
func (w *world) handOver(g *raftGroup, to cluster.Member) error {
	err := errTimeout
	for _, successor := range w.around(g.leader, cluster.Members{to}) {
		successor.catchUp()
		g.leader = successor
		g.term++
		err = nil
	}
	w.replicate(g)
	return err
}

// validate returns the error with which etcd refuses a change, if it does.
func (s *state) validate(change cluster.Change) error {
	id := change.Member.ID
	mustBeListed := change.Kind != cluster.ChangeAdd
	if s.members.Has(id) != mustBeListed || slices.Contains(s.spent, id) {
		return errBadMemberID
	}
	setsURL := change.Kind == cluster.ChangeAdd || change.Kind == cluster.ChangeAddress
	urlTaken := slices.ContainsFunc(s.members, func(other cluster.Member) bool {
		return other.ID != id && other.PeerURL == change.Member.PeerURL
	})
	if setsURL && urlTaken {
		return errPeerURLTaken
	}
	return nil
}

// after returns the state that a valid change leads to.
func (s *state) after(change cluster.Change) *state {
	target := change.Member
	next := *s
	next.members = slices.Clone(s.members)
	i := slices.IndexFunc(next.members, func(m cluster.Member) bool { return m.ID == target.ID })
	switch change.Kind {
	case cluster.ChangeAdd:
		learner := cluster.Member{ID: target.ID, Name: target.Name, Learner: true}
		learner.PeerURL = target.PeerURL
		next.members = append(next.members, learner)
		slices.SortFunc(next.members, func(a, b cluster.Member) int { return cmp.Compare(a.ID, b.ID) })
	case cluster.ChangePromote:
		next.members[i].Learner = false
	case cluster.ChangeAddress:
		next.members[i].PeerURL = target.PeerURL
	case cluster.ChangeRemove:
		next.members = slices.Delete(next.members, i, i+1)
		next.spent = append(slices.Clip(next.spent), target.ID)
	}
	return withRecords(next, next.records)
}

// visibleRecords returns the records that the child looks up: those of present and
// removed members, and that of the member which it is asked about.
func (s *state) visibleRecords(about cluster.ID) []cluster.MemberRecord {
	hidden := func(record cluster.MemberRecord) bool {
		id := record.MemberID
		return id != about && !s.members.Has(id) && !slices.Contains(s.spent, id)
	}
	// Every look at etcd's status comes here, so the usual case must not copy.
	if !slices.ContainsFunc(s.records, hidden) {
		return slices.Clip(s.records)
	}
	return slices.DeleteFunc(slices.Clone(s.records), hidden)
}

package cluster

import "slices"

// MaxLearners is the same in every release: each member enforces it when it
// applies an add, so unequal values make the member lists diverge silently.
const MaxLearners = 16

// Member is one entry of etcd's member list, with what is known of the
// supervisor behind it.
type Member struct {
	ID      ID     `json:"memberID"`
	Name    string `json:"name"`
	NodeID  NodeID `json:"nodeID,omitempty"`
	Learner bool   `json:"learner,omitempty"`
	Endpoints
}

// Members is a member list, ordered by ID.
type Members []Member

// Find returns the member with this ID.
func (r Members) Find(id ID) (Member, bool) {
	for _, m := range r {
		if m.ID == id {
			return m, true
		}
	}
	return Member{}, false
}

// Has reports whether the ID is listed.
func (r Members) Has(id ID) bool {
	_, ok := r.Find(id)
	return ok
}

// Where returns the members that keep accepts.
func (r Members) Where(keep func(Member) bool) Members {
	var kept Members
	for _, m := range r {
		if keep(m) {
			kept = append(kept, m)
		}
	}
	return kept
}

// Voters returns the members that count towards quorum.
func (r Members) Voters() Members { return r.Where(func(m Member) bool { return !m.Learner }) }

// Without returns the list less one member.
func (r Members) Without(id ID) Members { return r.Where(func(m Member) bool { return m.ID != id }) }

// SameInRaft reports whether two lists agree on all that a membership change
// can alter.
func (r Members) SameInRaft(other Members) bool {
	return slices.EqualFunc(r, other, func(a, b Member) bool {
		return a.ID == b.ID && a.Learner == b.Learner && a.PeerURL == b.PeerURL
	})
}

// Quorum is how many of so many voters must agree.
func Quorum(voters int) int { return voters/2 + 1 }

// Tolerance is how many more of the live voters may fail. It is negative
// without quorum.
func Tolerance(voters, live int) int { return live - Quorum(voters) }

// Departure says why a node is no longer listed.
type Departure string

// The departures. A removal with no recorded reason counts as an eviction.
const (
	// DepartureEvicted lets the node come back by itself.
	DepartureEvicted Departure = "evicted"
	// DepartureRemoved keeps it out until an operator runs `rejoin`.
	DepartureRemoved Departure = "removed"
)

// RecordPrefix is the only part of the keyspace that the supervisor writes.
const RecordPrefix = "/etcd-supervisor/"

// MemberRecord is what etcd stores about the node behind a member ID. Any client
// may delete it, so its absence is never a ground for anything.
type MemberRecord struct {
	MemberID      ID        `json:"memberID"`
	NodeID        NodeID    `json:"nodeID,omitempty"`
	Name          string    `json:"name"`
	SupervisorURL string    `json:"supervisorURL,omitempty"`
	Departure     Departure `json:"departure,omitempty"`
}

// Record returns the member's record, with the given departure or none.
func (m Member) Record(departure Departure) MemberRecord {
	return MemberRecord{MemberID: m.ID, NodeID: m.NodeID, Name: m.Name, SupervisorURL: m.SupervisorURL, Departure: departure}
}

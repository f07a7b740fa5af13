package cluster

import (
	"math"
	"slices"
	"time"
)

// Position is how far a member's writes go. The term tells apart two histories
// of the same length: an isolated leader's log grows too, with writes that were
// never acknowledged.
type Position struct {
	Revision int64  `json:"revision"`
	Term     uint64 `json:"term"`
}

// Everything is the loss accepted of a cluster that was still taking writes.
func Everything() Position { return Position{Revision: math.MaxInt64, Term: math.MaxInt64} }

// Covers reports whether other has no write beyond p.
func (p Position) Covers(other Position) bool {
	return other.Revision <= p.Revision && other.Term <= p.Term
}

// Max returns the least position that covers both.
func (p Position) Max(other Position) Position {
	return Position{Revision: max(p.Revision, other.Revision), Term: max(p.Term, other.Term)}
}

// LogEnd is the last entry of a member's log.
type LogEnd struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
	// Revision is the highest that applying the whole log could reach.
	Revision int64 `json:"revision"`
}

// After reports whether raft would prefer this log to the other.
func (e LogEnd) After(other LogEnd) bool {
	return e.Term > other.Term || e.Term == other.Term && e.Index > other.Index
}

// Position covers every write in the log.
func (e LogEnd) Position() Position { return Position{Revision: e.Revision, Term: e.Term} }

// Replacement records one `snapshot restore` or `force-quorum`.
type Replacement struct {
	// Of is the cluster that was replaced, if any, and By the one that was made.
	Of ID `json:"of,omitempty"`
	By ID `json:"by"`
	// Accepted is up to where the operator gave up the old cluster's writes.
	Accepted Position `json:"accepted"`
	// Start is the new cluster's first revision.
	Start int64 `json:"start,omitempty"`
	// Snapshot is the restored file's checksum, and Origin the cluster that it
	// was taken from, if that is known.
	Snapshot string    `json:"snapshot,omitempty"`
	Origin   ID        `json:"origin,omitempty"`
	Node     string    `json:"node,omitempty"`
	At       time.Time `json:"at,omitzero"`
	// MAC is set if the new cluster has other CAs. It is made with the old ones,
	// whose holders would believe nothing else from it.
	MAC string `json:"seal,omitempty"`
}

// History is a chain of successions, oldest first.
type History []Replacement

// keptReplacements bounds a lineage, which travels in every hello.
const keptReplacements = 32

// Head is the newest cluster of the chain, or zero.
func (l History) Head() ID {
	if len(l) == 0 {
		return 0
	}
	return l[len(l)-1].By
}

// From returns the chain from the replacement of a cluster on. It is empty if
// that cluster was not replaced.
func (l History) From(id ID) History {
	if i := slices.IndexFunc(l, func(s Replacement) bool { return s.Of == id }); i >= 0 && id != 0 {
		return l[i:]
	}
	return nil
}

// Replaces reports whether the cluster was replaced.
func (l History) Replaces(id ID) bool { return len(l.From(id)) > 0 }

// Then returns the chain that leads to a new succession.
func (l History) Then(s Replacement) History {
	before := l[:len(l)-len(l.From(s.Of))]
	if before.Head() != s.Of {
		before = nil
	}
	return append(slices.Clone(before[max(0, len(before)-keptReplacements+1):]), s)
}

// Signed returns the least that a member with former CAs must be told.
func (l History) Signed() (sealed History) {
	for _, s := range l {
		if s.MAC != "" {
			sealed = append(sealed, Replacement{Of: s.Of, By: s.By, Accepted: s.Accepted, MAC: s.MAC})
		}
	}
	return sealed
}

// Rivals returns a cluster that both chains replace, in different ways, or zero.
func (l History) Rivals(other History) ID {
	for _, s := range l {
		if theirs := other.From(s.Of); len(theirs) > 0 && theirs[0].By != s.By {
			return s.Of
		}
	}
	return 0
}

// Uninformed is a member of a replaced cluster that has not been reached since.
type Uninformed struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

package cluster

import "math"

// Position is how far a member's writes go. A recovery gives up the old cluster's writes
// to a position, and a member that is beyond it keeps its data.
//
// The term tells apart two histories of the same length: the log of a leader that is cut
// off grows too, with writes that the others never saw.
type Position struct {
	Revision int64  `json:"revision"`
	Term     uint64 `json:"term"`
}

// Everything is the position that covers all writes. It is the accepted loss of a cluster
// that was still taking writes when it was replaced.
func Everything() Position { return Position{Revision: math.MaxInt64, Term: math.MaxInt64} }

// Covers reports whether other has no write beyond p.
func (p Position) Covers(other Position) bool {
	return other.Revision <= p.Revision && other.Term <= p.Term
}

// Max returns the least position that covers both.
func (p Position) Max(other Position) Position {
	return Position{Revision: max(p.Revision, other.Revision), Term: max(p.Term, other.Term)}
}

// LogEnd is the last entry of a member's raft log.
type LogEnd struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
	// Revision is the highest that applying the whole log could reach.
	Revision int64 `json:"revision"`
}

// After reports whether raft would prefer this log to the other in an election.
func (e LogEnd) After(other LogEnd) bool {
	if e.Term != other.Term {
		return e.Term > other.Term
	}
	return e.Index > other.Index
}

// Position covers every write in the log.
func (e LogEnd) Position() Position { return Position{Revision: e.Revision, Term: e.Term} }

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

// Succession records one `snapshot restore` or `force-quorum`.
type Succession struct {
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
	// Seal is set if the new cluster has other CAs. It is made with the old ones,
	// whose holders would believe nothing else from it.
	Seal string `json:"seal,omitempty"`
}

// Lineage is a chain of successions, oldest first.
type Lineage []Succession

// keptSuccessions bounds a lineage, which travels in every hello.
const keptSuccessions = 32

// Head is the newest cluster of the chain, or zero.
func (l Lineage) Head() ID {
	if len(l) == 0 {
		return 0
	}
	return l[len(l)-1].By
}

// From returns the chain from the replacement of a cluster on. It is empty if
// that cluster was not replaced.
func (l Lineage) From(id ID) Lineage {
	if i := slices.IndexFunc(l, func(s Succession) bool { return s.Of == id }); i >= 0 && id != 0 {
		return l[i:]
	}
	return nil
}

// Replaces reports whether the cluster was replaced.
func (l Lineage) Replaces(id ID) bool { return len(l.From(id)) > 0 }

// Then returns the chain that leads to a new succession.
func (l Lineage) Then(s Succession) Lineage {
	before := l[:len(l)-len(l.From(s.Of))]
	if before.Head() != s.Of {
		before = nil
	}
	return append(slices.Clone(before[max(0, len(before)-keptSuccessions+1):]), s)
}

// Sealed returns the least that a member with former CAs must be told.
func (l Lineage) Sealed() (sealed Lineage) {
	for _, s := range l {
		if s.Seal != "" {
			sealed = append(sealed, Succession{Of: s.Of, By: s.By, Accepted: s.Accepted, Seal: s.Seal})
		}
	}
	return sealed
}

// Kin is what another node knows of recoveries.
type Kin struct {
	URL       string
	ClusterID ID
	// Lineage leads to ClusterID or, if that was replaced, beyond it.
	Lineage Lineage
	Serving bool
}

// Kin returns what the card's owner says with this lineage.
func (c Card) Kin(l Lineage) Kin {
	return Kin{URL: c.SupervisorURL, ClusterID: c.ClusterID, Lineage: l, Serving: c.Etcd.Serving()}
}

// Rivals returns a cluster that both chains replace, in different ways, or zero.
func (l Lineage) Rivals(other Lineage) ID {
	for _, s := range l {
		if theirs := other.From(s.Of); len(theirs) > 0 && theirs[0].By != s.By {
			return s.Of
		}
	}
	return 0
}

// Estranged says why a node does not count as one of this node's cluster, if so.
func (s Self) Estranged(k Kin) *Problem {
	cause := "its cluster ID is " + k.ClusterID.String()
	switch {
	case s.ClusterID == 0 || k.ClusterID == 0 || s.ClusterID == k.ClusterID:
		return nil
	case s.Lineage.Replaces(k.ClusterID):
		return Problemf(Superseded, "it still belongs to the cluster that this one replaced").Because(cause)
	case k.Lineage.Replaces(s.ClusterID):
		return Problemf(Superseded, "it belongs to the cluster that replaced this one").Because(cause)
	}
	return Problemf(ClusterMismatch, "it belongs to another cluster").Because(cause)
}

// Untold is a member of a replaced cluster that has not been reached since.
type Untold struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

// Survivor is one node's answer to the survey before a recovery.
type Survivor struct {
	URL   string   `json:"-"`
	Fault *Problem `json:"-"`
	// Self means that the URL leads to the node that asks.
	Self    bool    `json:"-"`
	Card    Card    `json:"card"`
	Lineage Lineage `json:"lineage,omitempty"`
	// Members is the list, if a quorum has just confirmed it.
	Members Roster `json:"members,omitempty"`
	// Recovering means that a recovery is being carried out there.
	Recovering bool `json:"recovering,omitempty"`
	// Log is nil if the node has none, or cannot read it.
	Log *LogEnd `json:"log,omitempty"`
}

// RecoveryPlan is what an operator is asked to accept.
type RecoveryPlan struct {
	// ID names the plan to the daemon that made it.
	ID string `json:"id"`
	// Replaces is the cluster that is superseded, if any.
	Replaces ID       `json:"replaces,omitempty"`
	Accepted Position `json:"accepted"`
	// Served is the highest revision that any node is known to have reached.
	Served int64 `json:"served"`
	// Copy means that the data directory is a copy of a running node's.
	Copy bool `json:"copy,omitempty"`
	// Better names a survivor whose log is ahead of this node's.
	Better string `json:"better,omitempty"`
	// Notes say what will happen and what may be lost.
	Notes []string `json:"notes"`
	// IfEmpty and DropLeases confirm those options, which an older daemon would ignore.
	IfEmpty    bool `json:"ifEmpty,omitempty"`
	DropLeases bool `json:"dropLeases,omitempty"`
	// Existing names the cluster because of which, with IfEmpty, there is nothing to do.
	Existing string `json:"existing,omitempty"`
}

// Unneeded is the result of a plan that has found an Existing cluster.
func (p RecoveryPlan) Unneeded() Recovered {
	return Recovered{Result: Result{Message: "nothing was restored, since " + p.Existing}, Notes: []string{}}
}

// Recovered is the result of a recovery.
type Recovered struct {
	Result
	ClusterID ID    `json:"clusterID,omitempty"`
	Replaces  ID    `json:"replaces,omitempty"`
	Revision  int64 `json:"revision"`
	// Better and Notes are those of the plan.
	Better string   `json:"betterSurvivor,omitempty"`
	Notes  []string `json:"notes"`
}

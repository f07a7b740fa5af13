package cluster

import (
	"slices"
	"time"
)

// Replacement is one `snapshot restore` or `force-quorum`. Each makes a cluster with a new
// ID, which takes the place of the old one.
type Replacement struct {
	// Of is the cluster that was replaced, or zero after a restore on an empty node.
	Of ID `json:"of,omitempty"`
	// By is the cluster that was made.
	By ID `json:"by"`
	// Accepted is up to where the operator gave up the old cluster's writes.
	Accepted Position `json:"accepted"`
	// Start is the new cluster's first revision.
	Start int64 `json:"start,omitempty"`
	// Snapshot is the checksum of the file that was restored.
	Snapshot string `json:"snapshot,omitempty"`
	// Origin is the cluster from which that snapshot was taken, if that is known.
	Origin ID `json:"origin,omitempty"`
	// Node is the name of the node on which the recovery ran.
	Node string    `json:"node,omitempty"`
	At   time.Time `json:"at,omitzero"`
	// MAC is set if the new cluster has other CAs. The old members cannot verify its
	// certificates then, so it proves this replacement with the old cluster's keys.
	MAC string `json:"seal,omitempty"`
}

// History is a chain of replacements, oldest first. Each replaces the cluster that the one
// before it made.
type History []Replacement

// keptReplacements bounds a history, which travels in every ping.
const keptReplacements = 32

// Head is the newest cluster of the chain, or zero.
func (h History) Head() ID {
	if len(h) == 0 {
		return 0
	}
	return h[len(h)-1].By
}

// From returns the chain from the replacement of a cluster on. It is empty if that cluster
// was not replaced.
func (h History) From(id ID) History {
	i := slices.IndexFunc(h, func(r Replacement) bool { return r.Of == id })
	if i < 0 || id == 0 {
		return nil
	}
	return h[i:]
}

// Replaces reports whether the cluster was replaced.
func (h History) Replaces(id ID) bool { return len(h.From(id)) > 0 }

// Then returns the chain that ends in a new replacement. If the same cluster was replaced
// before, that branch is dropped, and so is a chain that does not lead to next.
func (h History) Then(next Replacement) History {
	before := h[:len(h)-len(h.From(next.Of))]
	if before.Head() != next.Of {
		before = nil
	}
	surplus := max(0, len(before)+1-keptReplacements)
	return append(slices.Clone(before[surplus:]), next)
}

// Signed returns the replacements that changed the CAs, for a claim to an old member.
//
// A claim goes to whoever is at an address, before anybody is authenticated. So it has only
// the fields that the MAC covers, and no name, time or checksum.
func (h History) Signed() History {
	var signed History
	for _, r := range h {
		if r.MAC != "" {
			signed = append(signed, Replacement{Of: r.Of, By: r.By, Accepted: r.Accepted, MAC: r.MAC})
		}
	}
	return signed
}

// Rivals returns a cluster that both chains replace, each by another, or zero.
func (h History) Rivals(other History) ID {
	for _, ours := range h {
		theirs := other.From(ours.Of)
		if len(theirs) > 0 && theirs[0].By != ours.By {
			return ours.Of
		}
	}
	return 0
}

// Uninformed is a member of a replaced cluster that has not been reached since.
type Uninformed struct {
	Name string `json:"name"`
	URL  string `json:"url"`
}

package wire

import (
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// Neighbours is all that a node currently knows of other supervisors.
type Neighbours struct {
	// AllTried means that every URL worth trying has been tried once. Surveyed is
	// content with a member that has quorum.
	AllTried, Surveyed bool
	Sightings          []Sighting
	// Kin are the nodes in touch that know of a recovery, whatever their cluster.
	Kin []Kin
	// Callers have lately sent a Hello.
	Callers []Heard
	// Claims holds every claim since this process started; Fresh, those that
	// are still being repeated.
	Claims, Fresh []Claim
	// Unidentified is how long ago the earliest caller arrived that has not said yet
	// who it is, or zero. It is known only while the node has no cluster.
	Unidentified time.Duration
}

// Cards returns the card of every node in touch, in either direction.
func (n Neighbours) Cards() []Card {
	cards := make([]Card, 0, len(n.Sightings)+len(n.Callers))
	for _, s := range n.Sightings {
		if s.Answered() {
			cards = append(cards, s.Card)
		}
	}
	for _, h := range n.Callers {
		cards = append(cards, h.Card)
	}
	return cards
}

// CardOf returns the card of the node that speaks for a member. Of two that
// claim to, the one at the listed address wins.
func (n Neighbours) CardOf(clusterID cluster.ID, m cluster.Member) (best Card, found bool) {
	consider := func(c *Card) {
		if c.Is(clusterID, m.ID) && (!found || best.PeerURL != m.PeerURL && c.PeerURL == m.PeerURL) {
			best, found = *c, true
		}
	}
	for i := range n.Sightings {
		if n.Sightings[i].Fault == nil {
			consider(&n.Sightings[i].Card)
		}
	}
	for i := range n.Callers {
		consider(&n.Callers[i].Card)
	}
	return best, found
}

// At returns the latest sighting of a URL.
func (n Neighbours) At(supervisorURL string) (Sighting, bool) {
	for i := range n.Sightings {
		if n.Sightings[i].URL == supervisorURL {
			return n.Sightings[i], true
		}
	}
	return Sighting{}, false
}

// QuorumSeen reports whether another member of the cluster says it has quorum.
func (n Neighbours) QuorumSeen(clusterID cluster.ID) bool {
	for i := range n.Sightings {
		if s := &n.Sightings[i]; s.Fault == nil && s.Card.ClusterID == clusterID && s.Card.Etcd.Quorum {
			return true
		}
	}
	return false
}

// Moved returns the members that answer from another peer URL than the listed
// one, and where.
func (n Neighbours) Moved(clusterID cluster.ID, members cluster.Roster) map[cluster.ID]string {
	moved := map[cluster.ID]string{}
	for _, m := range members {
		if card, ok := n.CardOf(clusterID, m); ok && card.Phase.IsMember() && card.PeerURL != m.PeerURL {
			moved[m.ID] = card.PeerURL
		}
	}
	return moved
}

// Gauges returns the figures of the members that serve, this node included.
func (n Neighbours) Gauges(own cluster.EtcdStatus) map[cluster.ID]cluster.EtcdGauges {
	gauges := map[cluster.ID]cluster.EtcdGauges{own.MemberID: own.EtcdGauges}
	for i := range n.Sightings {
		s := &n.Sightings[i]
		if id := s.Card.MemberID; s.Answered() && s.Card.Is(own.ClusterID, id) && s.Card.Etcd.Serving() && own.Members.Has(id) {
			if _, fresher := gauges[id]; !fresher {
				gauges[id] = s.Gauges
			}
		}
	}
	return gauges
}

// Fill completes etcd's list, whose records may be stale or deleted: from the
// members themselves or, failing both, from an earlier list.
func (n Neighbours) Fill(members cluster.Roster, clusterID cluster.ID, earlier cluster.Roster) cluster.Roster {
	filled := slices.Clone(members)
	for i, m := range filled {
		if card, ok := n.CardOf(clusterID, m); ok {
			filled[i].NodeID, filled[i].SupervisorURL = card.NodeID, card.SupervisorURL
		} else if old, ok := earlier.Find(m.ID); ok && m.SupervisorURL == "" {
			filled[i].NodeID, filled[i].SupervisorURL = old.NodeID, old.SupervisorURL
		}
	}
	return filled
}

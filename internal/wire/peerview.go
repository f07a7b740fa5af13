package wire

import (
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// PeerView is all that a node currently knows of other supervisors.
type PeerView struct {
	// AllTried means that every URL worth trying has been tried once. HeardEnough is
	// content with a member that has quorum.
	AllTried, HeardEnough bool
	Probes                []ProbeResult
	// Histories are the nodes in touch that know of a recovery, whatever their cluster.
	Histories []PeerHistory
	// Callers have lately sent a Hello.
	Callers []LastSeen
	// Claims holds every claim since this process started; RecentClaims, those that
	// are still being repeated.
	Claims, RecentClaims []Claim
	// Unidentified is how long ago the earliest caller arrived that has not said yet
	// who it is, or zero. It is known only while the node has no cluster.
	Unidentified time.Duration
}

// Nodes returns the card of every node in touch, in either direction.
func (n PeerView) Nodes() []NodeStatus {
	cards := make([]NodeStatus, 0, len(n.Probes)+len(n.Callers))
	for _, s := range n.Probes {
		if s.Answered() {
			cards = append(cards, s.Node)
		}
	}
	for _, h := range n.Callers {
		cards = append(cards, h.Node)
	}
	return cards
}

// NodeOf returns the card of the node that speaks for a member. Of two that
// claim to, the one at the listed address wins.
func (n PeerView) NodeOf(clusterID cluster.ID, m cluster.Member) (best NodeStatus, found bool) {
	consider := func(c *NodeStatus) {
		if c.SpeaksFor(clusterID, m.ID) && (!found || best.PeerURL != m.PeerURL && c.PeerURL == m.PeerURL) {
			best, found = *c, true
		}
	}
	for i := range n.Probes {
		if n.Probes[i].Fault == nil {
			consider(&n.Probes[i].Node)
		}
	}
	for i := range n.Callers {
		consider(&n.Callers[i].Node)
	}
	return best, found
}

// At returns the latest sighting of a URL.
func (n PeerView) At(supervisorURL string) (ProbeResult, bool) {
	for i := range n.Probes {
		if n.Probes[i].URL == supervisorURL {
			return n.Probes[i], true
		}
	}
	return ProbeResult{}, false
}

// QuorumSeen reports whether another member of the cluster says it has quorum.
func (n PeerView) QuorumSeen(clusterID cluster.ID) bool {
	for i := range n.Probes {
		if s := &n.Probes[i]; s.Fault == nil && s.Node.ClusterID == clusterID && s.Node.Etcd.Quorum {
			return true
		}
	}
	return false
}

// Moved returns the members that answer from another peer URL than the listed
// one, and where.
func (n PeerView) Moved(clusterID cluster.ID, members cluster.Members) map[cluster.ID]string {
	moved := map[cluster.ID]string{}
	for _, m := range members {
		if card, ok := n.NodeOf(clusterID, m); ok && card.Phase.IsMember() && card.PeerURL != m.PeerURL {
			moved[m.ID] = card.PeerURL
		}
	}
	return moved
}

// Gauges returns the figures of the members that serve, this node included.
func (n PeerView) Gauges(own cluster.EtcdStatus) map[cluster.ID]cluster.EtcdGauges {
	gauges := map[cluster.ID]cluster.EtcdGauges{own.MemberID: own.EtcdGauges}
	for i := range n.Probes {
		s := &n.Probes[i]
		if id := s.Node.MemberID; s.Answered() && s.Node.SpeaksFor(own.ClusterID, id) && s.Node.Etcd.Serving() && own.Members.Has(id) {
			if _, fresher := gauges[id]; !fresher {
				gauges[id] = s.Gauges
			}
		}
	}
	return gauges
}

// Fill completes etcd's list, whose records may be stale or deleted: from the
// members themselves or, failing both, from an earlier list.
func (n PeerView) Fill(members cluster.Members, clusterID cluster.ID, earlier cluster.Members) cluster.Members {
	filled := slices.Clone(members)
	for i, m := range filled {
		if card, ok := n.NodeOf(clusterID, m); ok {
			filled[i].NodeID, filled[i].SupervisorURL = card.NodeID, card.SupervisorURL
		} else if old, ok := earlier.Find(m.ID); ok && m.SupervisorURL == "" {
			filled[i].NodeID, filled[i].SupervisorURL = old.NodeID, old.SupervisorURL
		}
	}
	return filled
}

package joinflow

import (
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// moved decides for a member that woke at a new address. Its disk may be a copy,
// and two etcds under one member ID would each vote, so etcd waits until one of
// two things is sure.
func moved(r StateFile, o Observation) Decision {
	if original, sure, found := twin(r, o); sure {
		return idle(wire.CloneProblem(original))
	} else if found || !o.Peers.HeardEnough {
		return idle(nil)
	}
	if r.PeerURL == o.Self.PeerURL {
		// The others reach this member where they always did, and nobody else is there.
		r.NodeIP = o.NodeIP
		return save(r, "")
	}
	// Either a quorum stands without it: then a new member ID fences every copy.
	if o.Peers.QuorumSeen(r.ClusterID) {
		return ask(o, wire.OpRetire)
	}
	// Or the cluster needs this very vote.
	if o.Data.MemberID == r.MemberID && needed(r, o) {
		// The list must have the new address too: a copy of this disk looks there.
		r.PeerURL, r.NodeIP = o.Self.PeerURL, o.NodeIP
		r.Members = Known(r, o)
		return save(r, "this node's address has changed and the cluster has no quorum without it; it keeps its member ID")
	}
	return idle(problem.New(problem.NoQuorum, "this node has moved from %s to %s, and waits for a majority of the voters before it starts etcd",
		cluster.HostPort(r.PeerURL), cluster.HostPort(o.Self.PeerURL)).
		Hintf("start the other members; if they have moved too, set server or initial-servers to their new addresses"))
}

// inFlight allows for a call that this node's previous process made just before
// it ended.
const inFlight = 500 * time.Millisecond

// twin looks for another process with this node's identity. It is sure only of
// one that was heard after this process began.
func twin(r StateFile, o Observation) (other wire.NodeStatus, sure, found bool) {
	is := func(c wire.NodeStatus) bool {
		same := c.NodeID == r.NodeID || c.ClusterID == r.ClusterID && c.MemberID == r.MemberID
		// Of two copies that have both moved, one must give way.
		return same && c.Instance != o.Self.Instance && c.Phase != cluster.PhaseRemoved && (!c.AddressChanged || c.Instance < o.Self.Instance)
	}
	for _, s := range o.Peers.Probes {
		if s.Answered() && is(s.Node) {
			return s.Node, true, true
		}
		for _, h := range s.Seen {
			if is(h.Node) {
				other, found = h.Node, true
				sure = sure || o.Now.Sub(s.At)+h.Age+inFlight < o.Uptime
			}
		}
	}
	return other, sure, found
}

// needed reports whether the voters in touch make a majority with this node, and
// none without it. Any of their lists may be stale, so each is tried.
func needed(r StateFile, o Observation) bool {
	cards := o.Peers.Nodes()
	lists := []cluster.Members{r.Members}
	if o.Applied.Has(r.MemberID) {
		lists = append(lists, o.Applied)
	}
	for _, s := range o.Peers.Probes {
		if s.Answered() && s.Node.ClusterID == r.ClusterID && s.Node.Phase.IsMember() {
			lists = append(lists, s.Members)
		}
	}
	with, without := false, true
	for _, list := range lists {
		voters := list.Voters()
		present, running := 0, 0
		for _, m := range voters {
			i := slices.IndexFunc(cards, func(c wire.NodeStatus) bool {
				return c.ClusterID == r.ClusterID && c.MemberID == m.ID && c.Phase.IsMember()
			})
			if m.ID == r.MemberID || i >= 0 {
				present++
			}
			if m.ID != r.MemberID && i >= 0 && cards[i].Etcd.State != cluster.EtcdStopped {
				running++
			}
		}
		with = with || list.Has(r.MemberID) && present >= cluster.Quorum(len(voters))
		without = without && running >= cluster.Quorum(len(voters))
	}
	return with && !without
}

package joinflow

import (
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// decide handles a member that has started at a new address.
//
// Its disk may be a copy, and two etcds under one member ID would each vote. So etcd stays
// stopped until one of two things is sure. Either a quorum stands without this member: it
// then takes a new member ID, which shuts out every copy. Or the cluster needs this very
// vote: it then keeps its ID.
func (m Moved) decide(s State, o Observation) Decision {
	if d, removed := applyRemoval(s, o); removed {
		return d
	}
	if d, waiting := m.prepareFiles(s, o); waiting {
		return d
	}
	original, evidence := m.findOriginal(s, o)
	switch {
	case evidence == originalRunning:
		return foundCloned(wire.CloneProblem(original))
	case evidence == originalPossible, !o.Peers.HeardEnough:
		return idle(nil)
	case m.PeerURL == o.Self.PeerURL:
		// Only node-ip has changed. The others reach this member where they always did,
		// and nobody else is there.
		s.NodeIP = o.NodeIP
		return save(s.become(m.Member), "")
	case o.Peers.QuorumSeen(m.ClusterID):
		return ask(o, wire.OpRetire)
	case o.Data.MemberID == m.MemberID && m.voteIsNeeded(o):
		return save(m.keepMemberID(s, o),
			"this node's address has changed and the cluster has no quorum without it; it keeps its member ID")
	}
	return idle(problem.New(problem.NoQuorum,
		"this node has moved from %s to %s, and waits for a majority of the voters before it starts etcd",
		cluster.HostPort(m.PeerURL), cluster.HostPort(o.Self.PeerURL)).
		Hintf("start the other members; if they have moved too, set server or initial-servers to their new addresses"))
}

// keepMemberID makes the new address the member's own. The saved list gets it too, since
// that is where a later copy of this disk looks for its original.
func (m Moved) keepMemberID(s State, o Observation) State {
	member := m.Member
	member.PeerURL = o.Self.PeerURL
	s.NodeIP = o.NodeIP
	member.Members = knownMembers(s.become(member), o)
	return s.become(member)
}

// originalEvidence is how sure it is that another process has this node's identity.
type originalEvidence int

const (
	noOriginal originalEvidence = iota
	// originalPossible means that a member heard from such a process, but so long ago that
	// it may have been this node itself, before it moved.
	originalPossible
	originalRunning
)

// callInFlight allows for a call that this node's previous process made just before it ended.
const callInFlight = 500 * time.Millisecond

// findOriginal looks for another process with this node's identity.
func (m Moved) findOriginal(s State, o Observation) (original wire.NodeStatus, evidence originalEvidence) {
	evidence = noOriginal
	for _, probe := range o.Peers.Probes {
		if probe.Answered() && m.mustYieldTo(s, o, probe.Node) {
			return probe.Node, originalRunning
		}
		for _, seen := range probe.Seen {
			if !m.mustYieldTo(s, o, seen.Node) {
				continue
			}
			original = seen.Node
			evidence = max(evidence, originalPossible)
			if heardAgo := o.Now.Sub(probe.At) + seen.Age; heardAgo+callInFlight < o.Uptime {
				evidence = originalRunning
			}
		}
	}
	return original, evidence
}

// mustYieldTo reports whether the other process has this node's identity, and the better
// right to it.
func (m Moved) mustYieldTo(s State, o Observation, other wire.NodeStatus) bool {
	sameMember := other.ClusterID == m.ClusterID && other.MemberID == m.MemberID
	if other.NodeID != s.NodeID && !sameMember {
		return false
	}
	if other.Instance == o.Self.Instance || other.Phase == cluster.PhaseRemoved {
		return false
	}
	// Of two copies that have both moved, one must give way. The instance IDs are random.
	return !other.AddressChanged || other.Instance < o.Self.Instance
}

// voteIsNeeded reports whether the voters in touch make a majority with this node, and
// have no running majority without it. Any list may be stale, so each is tried.
func (m Moved) voteIsNeeded(o Observation) bool {
	nodes := o.Peers.Nodes()
	majorityWithIt := false
	majorityLacking := false
	for _, list := range m.candidateLists(o) {
		voters := list.Voters()
		quorum := cluster.Quorum(len(voters))
		inTouch, running := m.countOthers(voters, nodes)
		if voters.Has(m.MemberID) {
			inTouch++
		}
		if list.Has(m.MemberID) && inTouch >= quorum {
			majorityWithIt = true
		}
		if running < quorum {
			majorityLacking = true
		}
	}
	return majorityWithIt && majorityLacking
}

// candidateLists returns every member list that may be the current one.
func (m Moved) candidateLists(o Observation) []cluster.Members {
	lists := []cluster.Members{m.Members}
	if o.StoredMembers.Has(m.MemberID) {
		lists = append(lists, o.StoredMembers)
	}
	for _, probe := range o.Peers.Probes {
		if probe.Answered() && probe.Node.ClusterID == m.ClusterID && probe.Node.Phase.IsMember() {
			lists = append(lists, probe.Members)
		}
	}
	return lists
}

// countOthers counts the other voters that are among the nodes, and those whose etcd runs.
func (m Moved) countOthers(voters cluster.Members, nodes []wire.NodeStatus) (inTouch, running int) {
	for _, voter := range voters.Without(m.MemberID) {
		i := slices.IndexFunc(nodes, func(node wire.NodeStatus) bool {
			return node.ClusterID == m.ClusterID && node.MemberID == voter.ID && node.Phase.IsMember()
		})
		if i < 0 {
			continue
		}
		inTouch++
		if nodes[i].Etcd.State != cluster.EtcdStopped {
			running++
		}
	}
	return inTouch, running
}

// decide keeps a copy out. Only an operator's command, or a restart, ends this stage.
func (c Cloned) decide(_ State, o Observation) Decision { return stayOut(o, c.Why) }

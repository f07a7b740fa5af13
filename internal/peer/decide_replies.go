package peer

import (
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// CountsAsCaller reports whether the sender of a ping belongs in this node's PeerView. Neither the node itself nor a
// node of another cluster does.
func CountsAsCaller(self wire.LocalNode, caller wire.NodeStatus) bool {
	if caller.Instance == self.Instance {
		return false
	}
	return self.ClusterID == 0 || caller.ClusterID == self.ClusterID
}

// PingReplyFor returns the reply to a ping, but for the fields that need etcd or a dial. It calls view only if the
// caller needs help to find the others, which in a healthy cluster none does.
func PingReplyFor(
	self wire.LocalNode, caller wire.NodeStatus, view func() wire.PeerView, now time.Time,
) wire.PingReply {
	reply := wire.PingReply{Node: self.NodeStatus, History: self.History, Time: now}
	if mustFindOthers(self, caller) {
		reply.Members = self.Members
		reply.Seen = nodesInTouch(view(), now)
	}
	return reply
}

// mustFindOthers reports whether a caller is looking for the other members. While this node has a quorum, only a
// caller that has moved or a voter that is cut off is; any other is being admitted, and hears from the leader.
func mustFindOthers(self wire.LocalNode, caller wire.NodeStatus) bool {
	if caller.Etcd.Quorum {
		return false
	}
	return !self.Etcd.Quorum || caller.AddressChanged || caller.Phase == cluster.PhaseVoter
}

func nodesInTouch(view wire.PeerView, now time.Time) []wire.LastSeen {
	seen := slices.Clone(view.Callers)
	for _, probe := range view.Probes {
		if probe.Answered() {
			seen = append(seen, wire.LastSeen{Node: probe.Node, Age: now.Sub(probe.At)})
		}
	}
	return seen
}

// HandshakeReplyFor returns the reply to a caller that has proved the token. trust is this node's CAs, if it has any.
func HandshakeReplyFor(
	self wire.LocalNode, view wire.PeerView, initialServers []string, trust cluster.Trust, now time.Time,
) wire.HandshakeReply {
	reply := wire.HandshakeReply{
		Node:           self.NodeStatus,
		Time:           now,
		InitialServers: initialServers,
		History:        self.History,
		// A claim on this node's address shows that a cluster exists, so it stops the caller's founding too.
		MayFound:     self.MayFound && len(view.Claims) == 0,
		Unidentified: view.Unidentified,
	}
	// A founder keeps its CAs to itself until it is a member. Until then it may still give them up, and a joiner would
	// be left with the CAs of a cluster that never came to be.
	if len(trust) > 0 && (self.Phase.IsMember() || self.Phase == cluster.PhaseJoining) {
		reply.Trust = trust
		reply.Members = self.Members
	}
	return reply
}

// aboutToFound reports whether this node is founding a cluster, or is the one that will if nothing speaks against it.
func aboutToFound(self wire.LocalNode, initialServers []string) bool {
	isFirst := len(initialServers) == 0 || initialServers[0] == self.SupervisorURL
	return self.Phase == cluster.PhaseFounding || self.MayFound && isFirst
}

// claimReplyFor returns the reply to a claim. The claimant has shown no credentials, so the reply is empty unless this
// node serves in a cluster that has replaced the claimant's.
func claimReplyFor(self wire.LocalNode, claim wire.Claim) wire.Notice {
	if !self.Etcd.Serving() {
		return wire.Notice{}
	}
	return wire.Notice{Signed: self.History.From(claim.ClusterID).Signed()}
}

package peer

import (
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// dialEvery is how often a suspected peer port is tried.
const dialEvery = time.Second

// ResultOf judges the reply to a ping. A node of another cluster can have the same CAs, as after a recovery. Its reply
// counts as a fault, and only what it knows of recoveries is kept.
func ResultOf(self wire.LocalNode, url string, reply wire.PingReply, sent, received time.Time) wire.ProbeResult {
	result := wire.ProbeResult{URL: url, At: sent, Peer: reply.Node.WithHistory(reply.History)}
	result.Fault = self.Stranger(result.Peer)
	if result.Fault == nil {
		result.PingReply = reply
		result.Skew = skew(reply.Time, sent, received)
	}
	return result
}

// skew returns by how much another clock is surely ahead of ours, or behind it if negative. The other clock was read at
// some moment between sent and received, so a reading within that span shows no difference.
func skew(remote, sent, received time.Time) time.Duration {
	if ahead := remote.Sub(received); ahead > 0 {
		return ahead
	}
	return min(0, remote.Sub(sent))
}

// bringsUsableCAs reports whether a handshake has brought what this node needs, so that it need not wait for others.
func bringsUsableCAs(result wire.HandshakeResult, ownCluster cluster.ID) bool {
	rightCluster := ownCluster == 0 || ownCluster == result.Node.ClusterID
	return len(result.Trust) > 0 && result.Skew.Abs() <= problem.MaxClockSkew && rightCluster
}

// lastSilence returns the last probe of a URL, and whether the node there is silent: the probe failed, and the node
// has not called either.
func lastSilence(view wire.PeerView, url string) (last wire.ProbeResult, silent bool) {
	last, _ = view.At(url)
	hasCalled := slices.ContainsFunc(view.Callers, func(caller wire.LastSeen) bool {
		return caller.Node.SupervisorURL == url
	})
	return last, last.Fault != nil && !hasCalled
}

// suspectsPeerPort reports whether another member's peer port is worth trying. etcd reports a dead peer only as a
// timeout, so the cause has to be found by a dial.
func suspectsPeerPort(self wire.LocalNode, etcd cluster.EtcdStatus, member cluster.Member, last wire.ProbeResult) bool {
	isOtherMember := member.ID != 0 && member.ID != self.MemberID
	if !isOtherMember || !self.Phase.IsMember() || last.At.IsZero() {
		return false
	}
	return !last.Answered() || !etcd.Quorum || !slices.Contains(etcd.Connected, member.ID)
}

// peerURLToDial prefers a member's own word to the member list, which is behind when the member has moved.
func peerURLToDial(self wire.LocalNode, member cluster.Member, last wire.ProbeResult) string {
	if last.Node.SpeaksFor(self.ClusterID, member.ID) {
		return last.Node.PeerURL
	}
	return member.PeerURL
}

// isGone reports whether a probe shows that a node that called earlier has left its URL. Either another process answers
// there, or the caller itself answered the probe before and has stopped. A caller that no probe has ever reached is
// not gone: a firewall may let calls through in one direction only.
func isGone(caller wire.NodeStatus, calledAt time.Time, before, result wire.ProbeResult) bool {
	if caller.SupervisorURL != result.URL || caller.Instance == result.Node.Instance || !calledAt.Before(result.At) {
		return false
	}
	return result.Answered() || caller.Instance == before.Node.Instance
}

// isNews reports whether a probe's result is worth waking the node's loops for. Times and figures are not.
func isNews(before, result wire.ProbeResult) bool {
	return before.At.IsZero() ||
		before.Node != result.Node ||
		!sameFault(before.Fault, result.Fault) ||
		!slices.Equal(before.Members, result.Members) ||
		len(before.Seen) != len(result.Seen) ||
		!sameHistory(before.Peer, result.Peer)
}

// sameFault ignores the cause, which has details such as port numbers that differ at every call.
func sameFault(a, b *wire.Fault) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Message == b.Message
}

func sameHistory(a, b wire.PeerHistory) bool {
	return a.ClusterID == b.ClusterID && a.Serving == b.Serving && a.History.Head() == b.History.Head()
}

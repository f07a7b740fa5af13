package peer

import (
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const (
	ourCluster   cluster.ID = 0xc1
	otherCluster cluster.ID = 0xc2
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func urlOf(name string) string { return "https://" + name + ":9345" }

// voter returns the status of a member that serves. Its ID follows from its one-letter name.
func voter(name string) wire.NodeStatus {
	return wire.NodeStatus{
		Name:      name,
		Instance:  cluster.Instance("process of " + name),
		Phase:     cluster.PhaseVoter,
		ClusterID: ourCluster,
		MemberID:  cluster.ID(name[0]),
		Endpoints: cluster.Endpoints{SupervisorURL: urlOf(name), PeerURL: "https://" + name + ":2380"},
		Etcd:      cluster.EtcdSummary{State: cluster.EtcdRunning, Ready: true, Quorum: true},
	}
}

func withoutQuorum(node wire.NodeStatus) wire.NodeStatus {
	node.Etcd.Quorum = false
	return node
}

// nodeA is the member a of a healthy cluster of a, b and c.
func nodeA() wire.LocalNode {
	members := cluster.Members{voter("a").Member(), voter("b").Member(), voter("c").Member()}
	return wire.LocalNode{NodeStatus: voter("a"), Members: members}
}

func answerFrom(node wire.NodeStatus) wire.ProbeResult {
	return wire.ProbeResult{URL: node.SupervisorURL, At: noon, PingReply: wire.PingReply{Node: node}}
}

func faultAt(name string, kind wire.FaultKind) wire.ProbeResult {
	return wire.ProbeResult{URL: urlOf(name), At: noon, Fault: &wire.Fault{Kind: kind}}
}

// signedHistory says that our cluster has replaced the other, and has other CAs.
var signedHistory = cluster.History{{Of: otherCluster, By: ourCluster, At: noon, MAC: "mac"}}

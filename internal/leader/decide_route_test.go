package leader

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestARequestIsNotPassedToAWipedLeader(t *testing.T) {
	at := cluster.Endpoints{SupervisorURL: "https://leader:1"}
	follower := wire.LocalNode{Members: cluster.Members{{ID: 1, Endpoints: at}, {ID: 2}}}
	follower.NodeStatus = wire.NodeStatus{Instance: "follower", Phase: cluster.PhaseVoter, ClusterID: 7, MemberID: 2}
	wiped := wire.NodeStatus{Instance: "wiped", Phase: cluster.PhaseJoining, ClusterID: 7, MemberID: 3, Endpoints: at}
	seen := wire.PeerView{Probes: []wire.ProbeResult{{URL: at.SupervisorURL, PingReply: wire.PingReply{Node: wiped}}}}
	for name, c := range map[string]struct {
		from  wire.NodeStatus
		peers wire.PeerView
		want  string
	}{
		"nothing is known":   {want: at.SupervisorURL},
		"it is who asks":     {from: wiped},
		"it has been called": {peers: seen},
	} {
		if got := route(wire.Request{From: c.from, Hops: 1}, follower, 1, c.peers); got != c.want {
			t.Errorf("%s: it goes to %q", name, got)
		}
	}
}

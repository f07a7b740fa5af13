package leader

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func joinerAt(name string, id cluster.ID, ip string) wire.NodeStatus {
	return wire.NodeStatus{
		Name: name, NodeID: cluster.NodeID(name), Instance: cluster.Instance(name), Phase: cluster.PhaseJoining, ClusterID: 1, MemberID: id,
		Endpoints: cluster.Endpoints{SupervisorURL: cluster.URL(ip, 9345), PeerURL: cluster.URL(ip, 9347)},
	}
}

// Two joiners were listed, and swapped addresses before their etcds first ran.
func TestWhoHoldsAnAddressAfterASwap(t *testing.T) {
	const first, second = "127.0.0.2", "127.0.0.3"
	for name, tt := range map[string]struct {
		phase    cluster.Phase
		at       string
		replaced int
	}{
		"a joiner that has moved away gives way": {cluster.PhaseJoining, first, 2},
		"one that is still there does not":       {cluster.PhaseJoining, second, 0},
		"nor does a node with data":              {cluster.PhaseVoter, first, 0},
	} {
		t.Run(name, func(t *testing.T) {
			holder := joinerAt("c", 3, tt.at)
			holder.Phase = tt.phase
			o := Observation{Survey: &Survey{Members: map[cluster.ID]wire.ProbeResult{3: {PingReply: wire.PingReply{Node: holder}}}}}
			o.View.ClusterID, o.View.Members = 1, cluster.Members{joinerAt("b", 2, first).Member(), joinerAt("c", 3, second).Member()}
			replaced, refusal := conflicts(wire.Request{From: joinerAt("b", 2, second)}, o)
			if len(replaced) != tt.replaced || (refusal == nil) != (tt.replaced > 0) {
				t.Fatalf("replaces %v, and refuses with %v", replaced, refusal)
			}
		})
	}
}

// With a full database the leader may not know where to call a member that has moved.
func TestAMemberOnRaftKeepsItsEntry(t *testing.T) {
	const first, second = "127.0.0.2", "127.0.0.3"
	o := Observation{Survey: &Survey{}}
	o.View.Members, o.View.Active = cluster.Members{joinerAt("c", 3, first).Member()}, []cluster.ID{3}
	stranger, wiped := joinerAt("b", 2, first), joinerAt("c", 4, first)
	wiped.NodeID = "new"
	if _, refusal := conflicts(wire.Request{From: stranger}, o); refusal == nil || refusal.Reason != problem.CatchingUp {
		t.Errorf("another node at its old address gets %v", refusal)
	}
	if _, refusal := conflicts(wire.Request{From: joinerAt("c", 4, second)}, o); refusal == nil || refusal.Reason != problem.CatchingUp {
		t.Errorf("its own disk at another address gets %v", refusal)
	}
	if replaced, refusal := conflicts(wire.Request{From: wiped}, o); len(replaced) != 1 {
		t.Errorf("the same node, wiped, gets %v", refusal)
	}
}

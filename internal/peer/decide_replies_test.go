package peer

import (
	"slices"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestCountsAsCaller(t *testing.T) {
	foreign := voter("b")
	foreign.ClusterID = otherCluster
	tests := []struct {
		name   string
		self   wire.LocalNode
		caller wire.NodeStatus
		want   bool
	}{
		{"a member", nodeA(), voter("b"), true},
		{"this process", nodeA(), voter("a"), false},
		{"a node of another cluster", nodeA(), foreign, false},
		{"any node, while this one has no cluster", wire.LocalNode{}, foreign, true},
	}
	for _, test := range tests {
		if got := CountsAsCaller(test.self, test.caller); got != test.want {
			t.Errorf("%s: got %t", test.name, got)
		}
	}
}

func TestWhoIsToldOfTheOthers(t *testing.T) {
	learner := withoutQuorum(voter("b"))
	learner.Phase = cluster.PhaseLearner
	moved := learner
	moved.AddressChanged = true
	tests := []struct {
		name      string
		ownQuorum bool
		caller    wire.NodeStatus
		want      bool
	}{
		{"a caller with a quorum", false, voter("b"), false},
		{"a voter that is cut off", true, withoutQuorum(voter("b")), true},
		{"a node that has moved", true, moved, true},
		{"a learner beside a quorum", true, learner, false},
		{"a learner when there is no quorum", false, learner, true},
	}
	view := wire.PeerView{
		Callers: []wire.LastSeen{{Node: voter("c")}},
		Probes:  []wire.ProbeResult{answerFrom(voter("d")), faultAt("e", wire.NoAnswer)},
	}
	for _, test := range tests {
		self := nodeA()
		self.Etcd.Quorum = test.ownQuorum
		reply := PingReplyFor(self, test.caller, func() wire.PeerView { return view }, noon.Add(time.Second))
		var wantSeen []wire.LastSeen
		if test.want {
			wantSeen = []wire.LastSeen{{Node: voter("c")}, {Node: voter("d"), Age: time.Second}}
		}
		if reply.Node != self.NodeStatus || (len(reply.Members) > 0) != test.want || !slices.Equal(reply.Seen, wantSeen) {
			t.Errorf("%s: got %+v", test.name, reply)
		}
	}
}

func TestWhoHandsOverItsCAs(t *testing.T) {
	for phase, want := range map[cluster.Phase]bool{
		cluster.PhaseDiscovering: false,
		cluster.PhaseFounding:    false,
		cluster.PhaseJoining:     true,
		cluster.PhaseLearner:     true,
		cluster.PhaseVoter:       true,
		cluster.PhaseRemoved:     false,
	} {
		self := nodeA()
		self.Phase = phase
		reply := HandshakeReplyFor(self, wire.PeerView{}, nil, cluster.Trust("CAs"), noon)
		if (len(reply.Trust) > 0) != want || (len(reply.Members) > 0) != want {
			t.Errorf("%s: hands over %d bytes and %d members", phase, len(reply.Trust), len(reply.Members))
		}
	}
}

func TestAClaimStopsTheFoundingOfOthers(t *testing.T) {
	fresh := wire.LocalNode{MayFound: true}
	if !HandshakeReplyFor(fresh, wire.PeerView{}, nil, nil, noon).MayFound {
		t.Error("a new node objects to a founding")
	}
	claimed := wire.PeerView{Claims: []wire.Claim{{ClusterID: ourCluster, From: urlOf("b")}}}
	if HandshakeReplyFor(fresh, claimed, nil, nil, noon).MayFound {
		t.Error("a node whose address is claimed agrees to a founding")
	}
}

func TestAboutToFound(t *testing.T) {
	tests := []struct {
		name           string
		phase          cluster.Phase
		mayFound       bool
		initialServers []string
		want           bool
	}{
		{"founding", cluster.PhaseFounding, false, nil, true},
		{"cluster-init", cluster.PhaseDiscovering, true, nil, true},
		{"first of the initial servers", cluster.PhaseDiscovering, true, []string{urlOf("a"), urlOf("b")}, true},
		{"second of the initial servers", cluster.PhaseDiscovering, true, []string{urlOf("b"), urlOf("a")}, false},
		{"only joins", cluster.PhaseDiscovering, false, nil, false},
	}
	for _, test := range tests {
		self := nodeA()
		self.Phase = test.phase
		self.MayFound = test.mayFound
		if got := aboutToFound(self, test.initialServers); got != test.want {
			t.Errorf("%s: got %t", test.name, got)
		}
	}
}

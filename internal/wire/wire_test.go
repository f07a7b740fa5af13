package wire

import (
	"slices"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

func nodeAt(host string, memberID cluster.ID) NodeStatus {
	return NodeStatus{
		NodeID: cluster.NodeID(host), Instance: "run", Phase: cluster.PhaseVoter, ClusterID: 1, MemberID: memberID,
		Endpoints: cluster.Endpoints{SupervisorURL: cluster.URL(host, 9345), PeerURL: cluster.URL(host, 2380)},
	}
}

func viewOf(nodes ...NodeStatus) (view PeerView) {
	for _, node := range nodes {
		view.Probes = append(view.Probes, ProbeResult{URL: node.SupervisorURL, PingReply: PingReply{Node: node}})
	}
	return view
}

func TestWhoSpeaksForAMember(t *testing.T) {
	original := nodeAt("b", 2)
	elsewhere := nodeAt("new", 2)
	possibleCopy := elsewhere
	possibleCopy.AddressChanged = true
	removed := original
	removed.Phase = cluster.PhaseRemoved
	for name, c := range map[string]struct {
		view PeerView
		want cluster.NodeID
	}{
		"one that has moved":       {viewOf(elsewhere), "new"},
		"the listed address wins":  {viewOf(elsewhere, original, elsewhere), "b"},
		"one that only calls":      {PeerView{Callers: []LastSeen{{Node: original}}}, "b"},
		"not one that may be copy": {viewOf(possibleCopy), ""},
		"not one that is removed":  {viewOf(removed), ""},
	} {
		if got, _ := c.view.NodeOf(1, original.Member()); got.NodeID != c.want {
			t.Errorf("%s: got %q", name, got.NodeID)
		}
	}
}

func TestDeletedRecordsAreMadeUpFor(t *testing.T) {
	b := nodeAt("b", 2)
	c := nodeAt("c", 3)
	listed := cluster.Members{{ID: 2, Endpoints: cluster.Endpoints{SupervisorURL: "stale"}}, {ID: 3}}
	filled := viewOf(b).Fill(listed, 1, cluster.Members{c.Member()})
	if filled[0].SupervisorURL != b.SupervisorURL || filled[1].SupervisorURL != c.SupervisorURL {
		t.Errorf("got %+v", filled)
	}
}

func TestMemberURLs(t *testing.T) {
	self := LocalNode{NodeStatus: nodeAt("a", 1), Contacts: []string{"contact"}}
	self.Members = cluster.Members{self.Member(), nodeAt("b", 2).Member(), {ID: 3}}
	view := viewOf(nodeAt("b", 2), nodeAt("moved", 3))
	view.Claims = []Claim{{From: "claimant"}}

	want := []string{"server", "contact", "https://b:9345", "claimant", "https://moved:9345"}
	if got := MemberURLs([]string{"server"}, self, view); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	own := []string{self.SupervisorURL}
	if got := MemberURLs(own, LocalNode{NodeStatus: self.NodeStatus}, PeerView{}); !slices.Equal(got, own) {
		t.Errorf("its own place in initial-servers gives %v", got)
	}
}

func TestAFaultKeepsItsKindOnTheWire(t *testing.T) {
	for kind := NoAnswer; kind <= RateLimited; kind++ {
		sent := Fault{Kind: kind, Message: "100% wrong", Cause: "cause", Hint: "a %s hint"}
		if got := (Dial{Problem: sent.Problem()}).Fault(); *got != sent {
			t.Errorf("%+v arrives as %+v", sent, got)
		}
	}
	if got := (Dial{Problem: problem.New("FromALaterRelease", "new")}).Fault(); !got.Is(NoAnswer) {
		t.Errorf("an unknown reason arrives as %+v", got)
	}
	if got := (Dial{}).Fault(); got != nil {
		t.Errorf("a success arrives as %+v", got)
	}
}

package peer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

type situation struct {
	self     wire.LocalNode
	view     wire.PeerView
	joinURLs []string
}

func describeTargets(targets []Target) string {
	var words []string
	for _, target := range targets {
		host, _ := splitURL(target.URL)
		word := host + " " + target.Every.String()
		if target.Claimed {
			word += " claimed"
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}

func TestTargets(t *testing.T) {
	// addLeads gives every kind of lead, each beside one that does not count.
	addLeads := func(s *situation) {
		joiner := voter("j")
		joiner.Phase = cluster.PhaseJoining
		s.self.History = signedHistory
		s.view.Callers = []wire.LastSeen{{Node: voter("d")}, {Node: joiner}}
		s.view.Probes[0].Seen = []wire.LastSeen{{Node: voter("e")}, {Node: joiner}}
		s.view.Probes = append(s.view.Probes, answerFrom(voter("f")))
		s.view.Histories = []wire.PeerHistory{
			{URL: urlOf("g"), ClusterID: ourCluster}, {URL: urlOf("x"), ClusterID: otherCluster},
		}
		s.view.RecentClaims = []wire.Claim{
			{From: urlOf("h"), ClusterID: ourCluster}, {From: urlOf("y"), ClusterID: otherCluster},
		}
		s.view.Claims = []wire.Claim{{From: urlOf("z"), ClusterID: ourCluster}}
	}
	tests := []struct {
		name   string
		change func(*situation)
		want   string
	}{
		{"members that serve are called seldom", func(*situation) {}, "b 2s claimed, c 2s claimed"},
		{"a member that was not tried yet is missing", func(s *situation) {
			s.view.Probes = s.view.Probes[:1]
		}, "b 2s claimed, c 250ms claimed"},
		{"a silent member is missing", func(s *situation) {
			s.view.Probes[1] = faultAt("c", wire.NoAnswer)
		}, "b 2s claimed, c 250ms claimed"},
		{"a member is missing if another node answers for it", func(s *situation) {
			s.view.Probes[1].Node.MemberID = 0
		}, "b 2s claimed, c 250ms claimed"},
		{"a member that does not serve", func(s *situation) {
			s.view.Probes[1].Node.Etcd.Quorum = false
		}, "b 2s claimed, c 1s claimed"},
		{"a member without a record is sought at this node's port, and not claimed", func(s *situation) {
			s.self.Members[2].SupervisorURL = ""
		}, "b 2s claimed, c 1s"},
		{"an entry without an ID is not claimed", func(s *situation) {
			s.self.Members[2].ID = 0
		}, "b 2s claimed, c 250ms"},
		{"a node whose address has changed calls its own entry", func(s *situation) {
			s.self.AddressChanged = true
		}, "a 250ms claimed, b 2s claimed, c 2s claimed"},
		{"a node that serves claims its contacts", func(s *situation) {
			s.self.Contacts = []string{urlOf("d")}
		}, "b 2s claimed, c 2s claimed, d 250ms claimed"},
		{"a node that does not serve only calls them", func(s *situation) {
			s.self.Contacts = []string{urlOf("d")}
			s.self.Etcd.Quorum = false
		}, "b 1s claimed, c 1s claimed, d 250ms"},
		{"join URLs add only what is new and valid", func(s *situation) {
			s.joinURLs = []string{urlOf("a"), urlOf("b"), urlOf("d"), urlOf("d"), "nonsense"}
		}, "b 2s claimed, c 2s claimed, d 10s"},
		{"join URLs are called more often while a member is missing", func(s *situation) {
			s.joinURLs = []string{urlOf("d")}
			s.view.Probes[1] = faultAt("c", wire.NoAnswer)
		}, "b 2s claimed, c 250ms claimed, d 1s"},
		{"with a quorum, leads are ignored", addLeads, "b 2s claimed, c 2s claimed"},
		{"without a quorum, leads are called and not claimed", func(s *situation) {
			addLeads(s)
			s.self.Etcd.Quorum = false
		}, "b 1s claimed, c 1s claimed, d 1s, e 1s, f 1s, g 1s, h 1s"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			s := situation{self: nodeA()}
			s.view.Probes = []wire.ProbeResult{answerFrom(voter("b")), answerFrom(voter("c"))}
			test.change(&s)
			if got := describeTargets(Targets(s.self, s.view, s.joinURLs)); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestLeadsNeverPushOutAMember(t *testing.T) {
	self := nodeA()
	self.Etcd.Quorum = false
	var view wire.PeerView
	for i := range 2 * maxTargets {
		view.Callers = append(view.Callers, wire.LastSeen{Node: voter(fmt.Sprint("n", i))})
	}
	targets := Targets(self, view, nil)
	if len(targets) != maxTargets || describeTargets(targets[:2]) != "b 250ms claimed, c 250ms claimed" {
		t.Errorf("got %s", describeTargets(targets))
	}
}

func TestShouldProbe(t *testing.T) {
	tests := []struct {
		name      string
		phase     cluster.Phase
		clusterID cluster.ID
		hasCAs    bool
		want      bool
	}{
		{"a voter", cluster.PhaseVoter, ourCluster, true, true},
		{"a joiner", cluster.PhaseJoining, ourCluster, true, true},
		{"without the CAs", cluster.PhaseVoter, ourCluster, false, false},
		{"without a cluster", cluster.PhaseDiscovering, 0, true, false},
		{"removed", cluster.PhaseRemoved, ourCluster, true, false},
	}
	for _, test := range tests {
		self := wire.LocalNode{NodeStatus: wire.NodeStatus{Phase: test.phase, ClusterID: test.clusterID}}
		if got := ShouldProbe(self, test.hasCAs); got != test.want {
			t.Errorf("%s: got %t", test.name, got)
		}
	}
}

func TestClaimFor(t *testing.T) {
	tests := []struct {
		name    string
		claimed bool
		result  wire.ProbeResult
		want    bool
	}{
		{"a wiped node at a member's address", true, faultAt("b", wire.NotJoined), true},
		{"another cluster at a member's address", true, faultAt("b", wire.OtherCluster), true},
		{"a wiped node at another address", false, faultAt("b", wire.NotJoined), false},
		{"the member", true, answerFrom(voter("b")), false},
		{"nobody", true, faultAt("b", wire.NoAnswer), false},
		{"a wrong clock", true, faultAt("b", wire.ClocksDiffer), false},
		{"a node that learns of the recovery from the ping", true, faultAt("b", wire.AcrossRecovery), false},
	}
	for _, test := range tests {
		notice, needed := ClaimFor(nodeA(), Target{URL: urlOf("b"), Claimed: test.claimed}, test.result)
		if needed != test.want {
			t.Errorf("%s: got %t", test.name, needed)
		}
		if needed && notice.Claim != (wire.Claim{ClusterID: ourCluster, From: urlOf("a")}) {
			t.Errorf("%s: the claim is %+v", test.name, notice.Claim)
		}
	}
}

func TestOnlyANodeThatServesSendsSignedHistory(t *testing.T) {
	for _, serving := range []bool{true, false} {
		self := nodeA()
		self.History = signedHistory
		self.Etcd.Quorum = serving
		claim, _ := ClaimFor(self, Target{Claimed: true}, faultAt("b", wire.OtherCluster))
		reply := claimReplyFor(self, wire.Claim{ClusterID: otherCluster})
		if claim.Signed.Replaces(otherCluster) != serving || reply.Signed.Replaces(otherCluster) != serving {
			t.Errorf("serving %t: the claim has %v, and the reply %v", serving, claim.Signed, reply.Signed)
		}
		if unrelated := claimReplyFor(self, wire.Claim{ClusterID: 0xc3}); len(unrelated.Signed) > 0 {
			t.Errorf("an unrelated cluster is told %v", unrelated.Signed)
		}
	}
}

func TestLikelyAddresses(t *testing.T) {
	own := cluster.Endpoints{SupervisorURL: "https://a:9000", PeerURL: "https://a:2000"}
	if got := likelyPeerAddress(own, "https://[::1]:9001"); got != "[::1]:2001" {
		t.Errorf("the peer address is %s", got)
	}
	if got := likelySupervisorURL(own, "https://[::1]:2001"); got != "https://[::1]:9000" {
		t.Errorf("the supervisor URL is %s", got)
	}
}

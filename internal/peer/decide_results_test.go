package peer

import (
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestAReplyFromAnotherClusterIsAFault(t *testing.T) {
	reply := wire.PingReply{Node: voter("b"), Confirmed: true, Time: noon}
	if result := ResultOf(nodeA(), urlOf("b"), reply, noon, noon); !result.Answered() || !result.Confirmed {
		t.Errorf("a member's reply gives %+v", result)
	}
	reply.Node.ClusterID = otherCluster
	result := ResultOf(nodeA(), urlOf("b"), reply, noon, noon)
	if !result.Fault.Is(wire.OtherCluster) || result.Confirmed || result.Peer.ClusterID != otherCluster {
		t.Errorf("another cluster's reply gives %+v", result)
	}
}

func TestSkew(t *testing.T) {
	const roundTrip = 2 * time.Second
	for afterSending, want := range map[time.Duration]time.Duration{
		-time.Second:            -time.Second,
		0:                       0,
		roundTrip / 2:           0,
		roundTrip:               0,
		roundTrip + time.Second: time.Second,
	} {
		if got := skew(noon.Add(afterSending), noon, noon.Add(roundTrip)); got != want {
			t.Errorf("a reading %s after sending: got %s, want %s", afterSending, got, want)
		}
	}
}

func TestBringsUsableCAs(t *testing.T) {
	tests := []struct {
		name       string
		trust      cluster.Trust
		skew       time.Duration
		ownCluster cluster.ID
		want       bool
	}{
		{"for a new node", cluster.Trust("CAs"), 0, 0, true},
		{"of this node's cluster", cluster.Trust("CAs"), 0, ourCluster, true},
		{"of another cluster", cluster.Trust("CAs"), 0, otherCluster, false},
		{"from a wrong clock", cluster.Trust("CAs"), -time.Hour, 0, false},
		{"none", nil, 0, 0, false},
	}
	for _, test := range tests {
		reply := wire.HandshakeReply{Node: voter("b"), Trust: test.trust}
		result := wire.HandshakeResult{HandshakeReply: reply, Skew: test.skew}
		if got := bringsUsableCAs(result, test.ownCluster); got != test.want {
			t.Errorf("%s: got %t", test.name, got)
		}
	}
}

func TestLastSilence(t *testing.T) {
	view := wire.PeerView{
		Probes:  []wire.ProbeResult{answerFrom(voter("b")), faultAt("c", wire.NoAnswer), faultAt("d", wire.NoAnswer)},
		Callers: []wire.LastSeen{{Node: voter("d")}},
	}
	for name, want := range map[string]bool{"b": false, "c": true, "d": false, "never-called": false} {
		if _, silent := lastSilence(view, urlOf(name)); silent != want {
			t.Errorf("%s: got %t", name, silent)
		}
	}
}

func TestSuspectsPeerPort(t *testing.T) {
	b := voter("b").Member()
	answered := answerFrom(voter("b"))
	silent := faultAt("b", wire.NoAnswer)
	tests := []struct {
		name              string
		member            cluster.Member
		last              wire.ProbeResult
		quorum, connected bool
		want              bool
	}{
		{"all is well", b, answered, true, true, false},
		{"its supervisor is silent", b, silent, true, true, true},
		{"there is no quorum", b, answered, false, true, true},
		{"raft has no connection", b, answered, true, false, true},
		{"not probed yet", b, wire.ProbeResult{}, false, false, false},
		{"no member is listed", cluster.Member{}, silent, false, false, false},
		{"this node's own entry", voter("a").Member(), silent, false, false, false},
	}
	for _, test := range tests {
		var etcd cluster.EtcdStatus
		etcd.Quorum = test.quorum
		if test.connected {
			etcd.Connected = []cluster.ID{b.ID}
		}
		if got := suspectsPeerPort(nodeA(), etcd, test.member, test.last); got != test.want {
			t.Errorf("%s: got %t", test.name, got)
		}
	}
}

func TestIsGone(t *testing.T) {
	restarted := voter("b")
	restarted.Instance = "another process"
	answered := answerFrom(voter("b"))
	silent := faultAt("b", wire.NoAnswer)
	earlier := noon.Add(-time.Second)
	tests := []struct {
		name           string
		calledAt       time.Time
		before, result wire.ProbeResult
		want           bool
	}{
		{"it answers", earlier, answered, answered, false},
		{"it has stopped answering", earlier, answered, silent, true},
		{"another process answers", earlier, silent, answerFrom(restarted), true},
		{"it can call, and cannot be called", earlier, silent, silent, false},
		{"it called after the probe began", noon.Add(time.Second), answered, silent, false},
		{"the probe was of another URL", earlier, answered, answerFrom(voter("c")), false},
	}
	for _, test := range tests {
		if got := isGone(voter("b"), test.calledAt, test.before, test.result); got != test.want {
			t.Errorf("%s: got %t", test.name, got)
		}
	}
}

func TestIsNews(t *testing.T) {
	answered := answerFrom(voter("b"))
	later := answered
	later.At = noon.Add(time.Second)
	later.Gauges.DBSize = 1
	refused := func(cause string) wire.ProbeResult {
		return wire.ProbeResult{At: noon, Fault: &wire.Fault{Message: "connection refused", Cause: cause}}
	}
	tests := []struct {
		name           string
		before, result wire.ProbeResult
		want           bool
	}{
		{"the first result", wire.ProbeResult{}, faultAt("b", wire.NoAnswer), true},
		{"other times and figures", answered, later, false},
		{"another status", answered, answerFrom(withoutQuorum(voter("b"))), true},
		{"the same fault in other detail", refused("port 1"), refused("port 2"), false},
		{"another fault", refused(""), faultAt("b", wire.NotJoined), true},
	}
	for _, test := range tests {
		if got := isNews(test.before, test.result); got != test.want {
			t.Errorf("%s: got %t", test.name, got)
		}
	}
}

package joinflow

import (
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func clusterInit(_ *State, o *Observation) {
	o.Settings = Settings{ClusterInit: true, FoundingWait: 3 * time.Second}
}

func serverB(_ *State, o *Observation) { o.Settings.Servers = []string{urlOf("b")} }

func shookHands(result wire.HandshakeResult) change {
	return func(_ *State, o *Observation) {
		result.URL = urlOf("b")
		o.LastAct = ActHandshake
		o.Handshakes = []wire.HandshakeResult{result}
	}
}

func handshakeFails(kind wire.FaultKind) change {
	return shookHands(wire.HandshakeResult{Fault: &wire.Fault{Kind: kind}})
}

func offersCAs() wire.HandshakeResult {
	return wire.HandshakeResult{HandshakeReply: wire.HandshakeReply{Node: statusOfB(), Trust: cluster.Trust("CAs")}}
}

func TestDiscoveringFoundsOnlyWithoutAnySignOfACluster(t *testing.T) {
	lostItsDisk := func(_ *State, o *Observation) { o.Settings.LostCluster = ourCluster }
	checkSteps(t, Discovering{}, given(holding(BareToken), clusterInit), []stepCase{
		{"nobody has called", nil, "save Founding"},
		{"it has not listened long enough", given(justStarted), "idle, WaitingForServers"},
		{"a port is taken", given(portTaken), "retry, PortInUse"},
		{"the clock is not set", given(clockNotSet), "idle, ClockSkew"},
		{"a cluster has called", given(claimedBy(ourCluster)), "handshake"},
		{"a cluster has called, and it has no token", given(claimedBy(ourCluster), holding(NoToken)), "idle, ClusterExists"},
		{"it has a full token", given(holding(FullToken)), "idle, ClusterExists"},
		{"it has known a cluster", given(in(Discovering{MustNotFound: true})), "idle, ClusterExists"},
		{"it also has a server", given(serverB), "handshake"},
		{"its disk was replaced under it", given(lostItsDisk), "idle, DataDirUnavailable"},
		{"there is data", given(ownData), "idle, DataDamaged"},
	})
}

func TestDiscoveringThroughAServer(t *testing.T) {
	skewed := offersCAs()
	skewed.Skew = time.Hour
	replaced := offersCAs()
	replaced.History = cluster.History{{Of: ourCluster, By: newCluster}}
	var founder wire.HandshakeResult
	founder.Node.Phase = cluster.PhaseFounding

	checkSteps(t, Discovering{}, given(holding(BareToken), serverB), []stepCase{
		{"first", nil, "handshake"},
		{"it gets the CAs", given(shookHands(offersCAs())), "save Joining c1/f, store-trust"},
		{"of a cluster that is replaced", given(shookHands(replaced)), "save Superseded c1/f, store-trust"},
		{"from a node with another time", given(shookHands(skewed)), "retry, ClockSkew"},
		{"no answer", given(handshakeFails(wire.NoAnswer)), "retry, ServerUnreachable"},
		{"the server has not joined", given(handshakeFails(wire.NotJoined)), "retry, WaitingForServers"},
		{"the server is founding", given(shookHands(founder)), "retry, EtcdStarting"},
		{"a wrong token is not tried quickly", given(handshakeFails(wire.WrongToken)), "idle, TokenRejected"},
		{"nor is a rate limit", given(handshakeFails(wire.RateLimited)), "idle, TooManyRequests"},
		{"another CA", given(handshakeFails(wire.OtherCA)), "retry, CAMismatch"},
		{"it reaches itself", given(shookHands(wire.HandshakeResult{Self: true})), "retry, ReachedSelf"},
		{"leave", given(typed(IntentLeave)), "save Removed, done"},
		{"leave --purge", given(typed(IntentPurge)), "save Removed order=leave-purge"},
		{"rejoin", given(typed(IntentRejoin)), "unchanged"},
		{"rejoin --force", given(forced, ownData), "save Discovering aside=operator-rejoin, done"},
	})
}

func TestFounding(t *testing.T) {
	uncommitted := func(_ *State, o *Observation) { o.Data = cluster.Data{Present: true} }
	backingOff := etcdExited(cluster.Exit{RetryAt: noon.Add(time.Second)})
	checkSteps(t, Founding{}, given(clusterInit), []stepCase{
		{"first the CAs", given(holding(BareToken)), "create-trust"},
		{"then etcd", nil, "found"},
		{"etcd is starting", given(etcdRuns), "idle"},
		{"etcd serves", given(etcdServes), "save voter c1/a"},
		{"after a restart it listens again", given(justStarted), "idle, WaitingForServers"},
		{"etcd has just failed", given(backingOff), "idle"},
		{"a WAL without a commit", given(uncommitted), "save Founding aside=auto-unfounded"},
		{"a cluster calls in time", given(claimedBy(ourCluster)), "save Discovering aside=auto-unfounded+keys"},
		{"it is told to join instead", given(serverB), "save Discovering aside=auto-unfounded+keys"},
		{"a cluster calls after a commit", given(claimedBy(otherCluster), ownData), "start-etcd"},
		{"a commit, and no CAs", given(ownData, holding(BareToken)), "idle, DataDamaged"},
		{"leave", given(typed(IntentLeave)), "refused BadRequest"},
		{"rejoin --force", given(forced), "refused BadRequest"},
	})
}

// agreeing is what initial server a sees when b knows of no cluster either.
func agreeing(now time.Time, instanceOfB cluster.Instance) Observation {
	urls := []string{urlOf("a"), urlOf("b")}
	b := wire.HandshakeReply{
		Node: wire.NodeStatus{NodeID: "node-b", Instance: instanceOfB}, MayFound: true, InitialServers: urls,
	}
	_, o := situation(Discovering{}, holding(BareToken), after(ActHandshake))
	o.Now = now
	o.Settings = Settings{InitialServers: urls, FoundingWait: 3 * time.Second}
	o.Handshakes = []wire.HandshakeResult{{URL: urls[0], Self: true}, {URL: urls[1], HandshakeReply: b}}
	return o
}

func TestWhenInitialServersFound(t *testing.T) {
	for name, c := range map[string]struct {
		lasted, callerHere, callerThere time.Duration
		objects, founds                 bool
	}{
		"all have just agreed":        {},
		"the wait is nearly over":     {lasted: 2900 * time.Millisecond},
		"the wait is over":            {lasted: 3 * time.Second, founds: true},
		"one knows of a cluster now":  {lasted: 3 * time.Second, objects: true},
		"a caller from the wait":      {lasted: 4 * time.Second, callerHere: 2 * time.Second},
		"one at another server":       {lasted: 4 * time.Second, callerThere: 2 * time.Second},
		"a caller from after its end": {lasted: 4 * time.Second, callerHere: time.Second / 2, founds: true},
	} {
		o := agreeing(noon, "first")
		o.Agreement.Lasted = c.lasted
		o.Peers.Unidentified = c.callerHere
		o.Handshakes[1].Unidentified = c.callerThere
		o.Handshakes[1].MayFound = !c.objects
		d := Decide(State{Stage: Discovering{}}, o)
		if founds := summary(d) == "save Founding"; founds != c.founds {
			t.Errorf("%s: %s", name, summary(d))
		}
	}
}

func TestAnAgreementBeginsAnewAfterARestartOrASilence(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	first := Agreement{}.after(agreeing(at(1), "first"), at(0))
	if got := first.after(agreeing(at(9), "first"), at(8)).Lasted; got != 7*time.Second {
		t.Errorf("an unbroken one has lasted %s", got)
	}
	if got := first.after(agreeing(at(9), "second"), at(8)).Lasted; got != 0 {
		t.Errorf("after a restart it has lasted %s", got)
	}
	silent := agreeing(at(5), "")
	silent.Handshakes[1].Fault = &wire.Fault{Kind: wire.NoAnswer}
	if got := first.after(silent, at(4)).after(agreeing(at(9), "first"), at(8)).Lasted; got != 0 {
		t.Errorf("after a silence it has lasted %s", got)
	}
}

package joinflow

import (
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// agreeing is what initial server a sees when b knows of no cluster either.
func agreeing(now time.Time, instanceOfB cluster.Instance) Observation {
	urls := []string{"https://a:1", "https://b:1"}
	b := wire.HandshakeReply{Node: wire.NodeStatus{NodeID: "b", Instance: instanceOfB}, MayFound: true, InitialServers: urls}
	return Observation{
		Now: now, Uptime: time.Hour, Has: BareToken, Did: ActHandshake, Self: wire.NodeStatus{NodeID: "a"},
		Settings:   Settings{InitialServers: urls, FoundingWait: 3 * time.Second},
		Handshakes: []wire.HandshakeResult{{URL: urls[0], Self: true}, {URL: urls[1], HandshakeReply: b}},
	}
}

func TestWhenAFoundingBegins(t *testing.T) {
	for name, c := range map[string]struct {
		lasted, callerHere, callerThere time.Duration
		founds                          bool
	}{
		"all have just agreed":        {},
		"the wait is nearly over":     {lasted: 2900 * time.Millisecond},
		"the wait is over":            {lasted: 3 * time.Second, founds: true},
		"a caller from the wait":      {lasted: 4 * time.Second, callerHere: 2 * time.Second},
		"one at another server":       {lasted: 4 * time.Second, callerThere: 2 * time.Second},
		"a caller from after its end": {lasted: 4 * time.Second, callerHere: time.Second / 2, founds: true},
	} {
		o := agreeing(time.Time{}, "first")
		o.Agreement.Lasted = c.lasted
		o.Peers.Unidentified = c.callerHere
		o.Handshakes[1].Unidentified = c.callerThere
		d := discovering(StateFile{Phase: cluster.PhaseDiscovering}, o)
		if founds := d.Save != nil && d.Save.Phase == cluster.PhaseFounding; founds != c.founds {
			t.Errorf("%s: founds is %v", name, founds)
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
	silent.Handshakes[1].Fault = &wire.Fault{Kind: wire.NoAnswer, Message: "no answer in time"}
	if got := first.after(silent, at(4)).after(agreeing(at(9), "first"), at(8)).Lasted; got != 0 {
		t.Errorf("after a silence it has lasted %s", got)
	}
}

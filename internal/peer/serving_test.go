package peer

import (
	"context"
	"reflect"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// lastPings remembers the pings that it was asked to send.
type lastPings map[string]wire.Ping

func (l *lastPings) PingAll(_ context.Context, pings map[string]wire.Ping) map[string]wire.ProbeResult {
	*l = pings
	return nil
}

func TestProveServing(t *testing.T) {
	members := nodeA().Members[:2]
	prove := wire.Ping{Confirm: true}
	proveAndDial := wire.Ping{Confirm: true, Dial: []string{"joiner's port"}}
	dialBack := wire.Ping{Dial: []string{"member's port"}}
	joinerAt := func(name string) *Joiner {
		return &Joiner{SupervisorURL: urlOf(name), PeerURL: "joiner's port", Dial: dialBack.Dial}
	}
	tests := []struct {
		name   string
		joiner *Joiner
		want   lastPings
	}{
		{"members only", nil, lastPings{urlOf("a"): prove, urlOf("b"): prove}},
		{"a joiner", joinerAt("j"), lastPings{urlOf("a"): proveAndDial, urlOf("b"): proveAndDial, urlOf("j"): dialBack}},
		{"a joiner at a member's URL", joinerAt("b"), lastPings{urlOf("a"): proveAndDial, urlOf("b"): dialBack}},
	}
	for _, test := range tests {
		var sent lastPings
		ProveServing(t.Context(), &sent, members, test.joiner)
		if !reflect.DeepEqual(sent, test.want) {
			t.Errorf("%s: sent %+v", test.name, sent)
		}
	}
}

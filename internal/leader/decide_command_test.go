package leader

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Member 3 was found, and member 4 is listed by the time of the removal.
func TestRemovalOfAMemberThatIsGone(t *testing.T) {
	found := joinerAt("c", 3, "127.0.0.2").Member()
	for name, tt := range map[string]struct {
		target string
		node   cluster.NodeID
		want   wire.Outcome
	}{
		"its node is back":                  {"c", found.NodeID, wire.OutcomeRefused},
		"its node is back, asked for by ID": {found.ID.String(), found.NodeID, wire.OutcomeRefused},
		"an unknown node has its name":      {"c", "", wire.OutcomeRefused},
		"another node has its name":         {"c", "other", wire.OutcomeRemoved},
	} {
		t.Run(name, func(t *testing.T) {
			o := Observation{Survey: &Survey{}}
			o.View.Members = cluster.Members{{ID: 4, Name: "c", NodeID: tt.node}}
			o.View.Records = []cluster.MemberRecord{found.Record(cluster.DepartureRemoved)}
			d := Decide(wire.Request{Op: wire.OpRemove, Target: tt.target, Found: found, Force: true}, o)
			if d.Answer == nil || d.Answer.Outcome != tt.want {
				t.Fatalf("decides %+v, with the answer %+v", d, d.Answer)
			}
		})
	}
}

func TestWhatIsNotUnderstoodIsNoSuccess(t *testing.T) {
	var o Observation
	o.View.Members = cluster.Members{{ID: 1}}
	d := Decide(wire.Request{Op: "restart", From: wire.NodeStatus{MemberID: 1}}, o)
	if d.Answer == nil || d.Answer.Outcome != wire.OutcomeRefused {
		t.Errorf("an unknown request gets %+v", d.Answer)
	}
	for _, outcome := range []wire.Outcome{"", "postponed", wire.OutcomeRefused} {
		if got := (wire.Answer{Outcome: outcome}).Understood(); got.Outcome != wire.OutcomeUnknown || got.Problem == nil {
			t.Errorf("the bare outcome %q is taken for %+v", outcome, got)
		}
	}
}

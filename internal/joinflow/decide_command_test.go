package joinflow

import (
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestARefusalOfAPendingLeave(t *testing.T) {
	for name, c := range map[string]struct {
		reason    cluster.Reason
		waiting   *Command
		calledOff bool
	}{
		"members are missing":          {reason: cluster.NoQuorum},
		"and the operator is there":    {reason: cluster.NoQuorum, waiting: &Command{Intent: IntentLeave}, calledOff: true},
		"it has become the last voter": {reason: cluster.BadRequest, calledOff: true},
	} {
		r := Record{Phase: cluster.PhaseVoter, ClusterID: 7, MemberID: 1, Intent: IntentLeave}
		o := Observation{Command: c.waiting}
		o.Etcd.Quorum = true
		o.Answer = &cluster.Answer{Outcome: cluster.OutcomeRefused, Problem: cluster.Problemf(c.reason, "the leader's words")}
		d, _ := obey(r, o)
		if calledOff := d.Save != nil && d.Save.Intent == ""; calledOff != c.calledOff {
			t.Errorf("%s: called off is %v", name, calledOff)
		}
		if c.calledOff && !strings.Contains(d.Event, "the leader's words") {
			t.Errorf("%s: the log gets %q", name, d.Event)
		}
	}
}

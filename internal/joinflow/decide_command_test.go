package joinflow

import (
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestARefusalOfAPendingLeave(t *testing.T) {
	for name, c := range map[string]struct {
		reason    problem.Reason
		waiting   *Command
		calledOff bool
	}{
		"members are missing":          {reason: problem.NoQuorum},
		"and the operator is there":    {reason: problem.NoQuorum, waiting: &Command{Intent: IntentLeave}, calledOff: true},
		"it has become the last voter": {reason: problem.BadRequest, calledOff: true},
	} {
		r := StateFile{Phase: cluster.PhaseVoter, ClusterID: 7, MemberID: 1, Intent: IntentLeave}
		o := Observation{Command: c.waiting}
		o.Etcd.Quorum = true
		o.Answer = &wire.Answer{Outcome: wire.OutcomeRefused, Problem: problem.New(c.reason, "the leader's words")}
		d, _ := obey(r, o)
		if calledOff := d.Save != nil && d.Save.Intent == ""; calledOff != c.calledOff {
			t.Errorf("%s: called off is %v", name, calledOff)
		}
		if c.calledOff && !strings.Contains(d.Event, "the leader's words") {
			t.Errorf("%s: the log gets %q", name, d.Event)
		}
	}
}

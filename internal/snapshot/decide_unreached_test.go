package snapshot

import (
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestARecoveryBesideMembersThatDoNotAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		quorum, bAnswers, bRejoined bool
		onPeerPort, calling         []cluster.ID
		refusal, note               string
	}{
		"both are off":               {note: "No answer from b (b:1: no answer in time), c ("},
		"etcd answers on one":        {onPeerPort: []cluster.ID{3}, refusal: "cluster: c (c:1: no answer in time)"},
		"but it calls this node":     {onPeerPort: []cluster.ID{3}, calling: []cluster.ID{3}, note: "No answer from b"},
		"the quorum proves life":     {quorum: true, refusal: "cluster: b ("},
		"the quorum needs only b":    {quorum: true, bAnswers: true, note: "No answer from c ("},
		"b answers under a new ID":   {bAnswers: true, bRejoined: true, onPeerPort: []cluster.ID{2}, note: "No answer from c ("},
		"c is alive beside a quorum": {quorum: true, bAnswers: true, onPeerPort: []cluster.ID{3}, refusal: "cluster: c ("},
	} {
		s := Situation{OnPeerPort: c.onPeerPort, Calling: c.calling, Log: &cluster.LogEnd{Index: 9}}
		s.Self.NodeStatus = wire.NodeStatus{NodeID: "a", Instance: "a", Phase: cluster.PhaseVoter, ClusterID: 7, MemberID: 1}
		s.Self.Etcd.Quorum = c.quorum
		s.Self.Members = cluster.Members{{ID: 1, Name: "a"}}
		for i, other := range []string{"b", "c"} {
			m := cluster.Member{ID: cluster.ID(2 + i), Name: other}
			m.SupervisorURL = "https://" + other + ":1"
			s.Self.Members = append(s.Self.Members, m)
			survivor := wire.RecoveryStatus{URL: m.SupervisorURL, Fault: problem.New(problem.ServerUnreachable, "no answer in time")}
			if other == "b" && c.bAnswers {
				survivor.Fault = nil
				survivor.Node = wire.NodeStatus{NodeID: "b", Phase: cluster.PhaseVoter, ClusterID: 7, MemberID: m.ID, Endpoints: m.Endpoints}
				if c.bRejoined {
					survivor.Node.MemberID = 9
				}
			}
			s.Others = append(s.Others, survivor)
		}
		plan, refusal := PlanRestore(s, Origin{})
		if (refusal != nil) != (c.refusal != "") || refusal != nil && !strings.Contains(refusal.Message, c.refusal) {
			t.Errorf("%s: the refusal is %v", name, refusal)
		}
		if notes := strings.Join(plan.Notes, "\n"); !strings.Contains(notes, c.note) {
			t.Errorf("%s: the notes are %q", name, notes)
		}
		if _, forced := PlanForce(s); !c.quorum && (forced != nil) != (refusal != nil) {
			t.Errorf("%s: force-quorum gets %v", name, forced)
		}
	}
}

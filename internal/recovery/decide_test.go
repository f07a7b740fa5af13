package recovery

import (
	"strings"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestOnlyOneNodeRestoresUnasked(t *testing.T) {
	const first, second = "https://a:1", "https://b:1"
	silent := func(url string) wire.RecoveryStatus {
		return wire.RecoveryStatus{URL: url, Fault: &wire.Fault{Kind: wire.NoAnswer, Message: "connection refused"}}
	}
	both := []string{first, second}
	for name, c := range map[string]struct {
		ownURL           string
		servers, initial []string
		others           []wire.RecoveryStatus
		restores         bool
	}{
		"no server is named":    {restores: true},
		"the first, by its URL": {first, nil, both, []wire.RecoveryStatus{silent(second)}, true},
		"the first, by a call":  {"", nil, both, []wire.RecoveryStatus{{URL: first, Self: true}, silent(second)}, true},
		"the first, of a living": {
			first, nil, both, []wire.RecoveryStatus{{URL: second, Node: wire.NodeStatus{ClusterID: 7}}}, false,
		},
		"the second":             {"", nil, both, []wire.RecoveryStatus{silent(first), {URL: second, Self: true}}, false},
		"the second, all answer": {second, nil, both, []wire.RecoveryStatus{{URL: first}}, false},
		"a node that is to join": {first, []string{second}, both, []wire.RecoveryStatus{silent(second)}, false},
	} {
		s := Situation{Servers: c.servers, InitialServers: c.initial, Others: c.others}
		s.Self.SupervisorURL = c.ownURL
		plan, refusal := PlanRestore(s, Origin{IfEmpty: true})
		if restores := refusal == nil && plan.Existing == ""; restores != c.restores {
			t.Errorf("%s: the plan is %+v, and the refusal %v", name, plan, refusal)
		}
	}
}

func TestARecoveryBesideMembersThatDoNotAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		quorum, bAnswers, bRejoined bool
		onPeerPort, calling         []cluster.ID
		refusal, note               string
	}{
		"both are off":            {note: "No answer from b (b:1: no answer in time), c ("},
		"etcd answers on one":     {onPeerPort: []cluster.ID{3}, refusal: "cluster: c (c:1: no answer in time)"},
		"but it calls this node":  {onPeerPort: []cluster.ID{3}, calling: []cluster.ID{3}, note: "No answer from b"},
		"the quorum proves life":  {quorum: true, refusal: "cluster: b ("},
		"the quorum needs only b": {quorum: true, bAnswers: true, note: "No answer from c ("},
		"b answers under a new ID": {
			bAnswers: true, bRejoined: true, onPeerPort: []cluster.ID{2}, note: "No answer from c (",
		},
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
			noAnswer := &wire.Fault{Kind: wire.NoAnswer, Message: "no answer in time"}
			status := wire.RecoveryStatus{URL: m.SupervisorURL, Fault: noAnswer}
			if other == "b" && c.bAnswers {
				status.Fault = nil
				status.Node = wire.NodeStatus{
					NodeID: "b", Phase: cluster.PhaseVoter, ClusterID: 7, MemberID: m.ID, Endpoints: m.Endpoints,
				}
				if c.bRejoined {
					status.Node.MemberID = 9
				}
			}
			s.Others = append(s.Others, status)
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

func TestFirstRevisionNeverGoesBack(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	first := FirstRevision(now, 5000)
	const busyMinute = 60 * 100_000
	if unasked := FirstRevision(now.Add(time.Minute), 5000); unasked <= first+busyMinute {
		t.Error("a second restore, with no member to ask, starts at", unasked)
	}
	if slow := FirstRevision(now.Add(-time.Hour), first); slow <= first+busyMinute {
		t.Error("a second restore, with a slow clock, starts at", slow)
	}
	if far := FirstRevision(now.AddDate(200, 0, 0), 0); far >= 1<<53 {
		t.Error("JSON cannot hold", far)
	}
}

func TestNoRecoveryBesideAnother(t *testing.T) {
	voter := func(name string) wire.NodeStatus {
		return wire.NodeStatus{
			Name:      name,
			NodeID:    cluster.NodeID(name),
			Instance:  cluster.Instance(name),
			ClusterID: 1,
			Phase:     cluster.PhaseVoter,
		}
	}
	for _, busy := range []bool{false, true} {
		s := Situation{Self: wire.LocalNode{NodeStatus: voter("a")}, Log: &cluster.LogEnd{Index: 9}}
		s.Others = []wire.RecoveryStatus{{Node: voter("b"), Recovering: busy}}
		_, force := PlanForce(s)
		_, restore := PlanRestore(s, Origin{})
		for _, p := range []*problem.Problem{force, restore} {
			if (p != nil) != busy || busy && !strings.Contains(p.Message, "on b at this moment") {
				t.Errorf("while b recovers is %t, the refusal is %+v", busy, p)
			}
		}
	}
}

func TestWhenAYesNoLongerHolds(t *testing.T) {
	upTo := func(revision int64) api.RecoveryPlan {
		return api.RecoveryPlan{Replaces: 1, Accepted: cluster.Position{Revision: revision}}
	}
	running := api.RecoveryPlan{Replaces: 1, Accepted: cluster.Everything()}
	for name, c := range map[string]struct {
		accepted, fresh api.RecoveryPlan
		want            string
	}{
		"nothing has changed":       {upTo(5), upTo(5), ""},
		"a member has more":         {upTo(5), upTo(9), ""},
		"the cluster ran all along": {running, running, ""},
		"the cluster has stopped":   {running, upTo(9), ""},
		"nothing is needed now":     {upTo(5), api.RecoveryPlan{Existing: "a cluster"}, ""},
		"the cluster runs again":    {upTo(5), running, "got its quorum back"},
		"another cluster":           {upTo(5), api.RecoveryPlan{Replaces: 2}, "has changed"},
	} {
		got := outdated(c.accepted, c.fresh)
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

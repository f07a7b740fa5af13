package snapshot

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestOnlyOneNodeRestoresUnasked(t *testing.T) {
	const first, second = "https://a:1", "https://b:1"
	silent := func(url string) wire.RecoveryStatus {
		return wire.RecoveryStatus{URL: url, Fault: problem.New(problem.ServerUnreachable, "connection refused")}
	}
	both := []string{first, second}
	for name, c := range map[string]struct {
		ownURL           string
		servers, initial []string
		survivors        []wire.RecoveryStatus
		restores         bool
	}{
		"no server is named":     {restores: true},
		"the first, by its URL":  {first, nil, both, []wire.RecoveryStatus{silent(second)}, true},
		"the first, by a call":   {"", nil, both, []wire.RecoveryStatus{{URL: first, Self: true}, silent(second)}, true},
		"the first, of a living": {first, nil, both, []wire.RecoveryStatus{{URL: second, Node: wire.NodeStatus{ClusterID: 7}}}, false},
		"the second":             {"", nil, both, []wire.RecoveryStatus{silent(first), {URL: second, Self: true}}, false},
		"the second, all answer": {second, nil, both, []wire.RecoveryStatus{{URL: first}}, false},
		"a node that is to join": {first, []string{second}, both, []wire.RecoveryStatus{silent(second)}, false},
	} {
		s := Situation{Servers: c.servers, InitialServers: c.initial, Others: c.survivors}
		s.Self.SupervisorURL = c.ownURL
		plan, refusal := PlanRestore(s, Origin{IfEmpty: true})
		if restores := refusal == nil && plan.Existing == ""; restores != c.restores {
			t.Errorf("%s: the plan is %+v, and the refusal %v", name, plan, refusal)
		}
	}
}

package backup

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestOnlyOneNodeRestoresUnasked(t *testing.T) {
	const first, second = "https://a:1", "https://b:1"
	silent := func(url string) cluster.Survivor {
		return cluster.Survivor{URL: url, Fault: cluster.Problemf(cluster.ServerUnreachable, "connection refused")}
	}
	both := []string{first, second}
	for name, c := range map[string]struct {
		ownURL           string
		servers, initial []string
		survivors        []cluster.Survivor
		restores         bool
	}{
		"no server is named":     {restores: true},
		"the first, by its URL":  {first, nil, both, []cluster.Survivor{silent(second)}, true},
		"the first, by a call":   {"", nil, both, []cluster.Survivor{{URL: first, Self: true}, silent(second)}, true},
		"the first, of a living": {first, nil, both, []cluster.Survivor{{URL: second, Card: cluster.Card{ClusterID: 7}}}, false},
		"the second":             {"", nil, both, []cluster.Survivor{silent(first), {URL: second, Self: true}}, false},
		"the second, all answer": {second, nil, both, []cluster.Survivor{{URL: first}}, false},
		"a node that is to join": {first, []string{second}, both, []cluster.Survivor{silent(second)}, false},
	} {
		s := Situation{Servers: c.servers, InitialServers: c.initial, Survivors: c.survivors}
		s.Self.SupervisorURL = c.ownURL
		plan, refusal := PlanRestore(s, Origin{IfEmpty: true})
		if restores := refusal == nil && plan.Existing == ""; restores != c.restores {
			t.Errorf("%s: the plan is %+v, and the refusal %v", name, plan, refusal)
		}
	}
}

package joinflow

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestWhoseQuotaIsTooSmall(t *testing.T) {
	const ownQuota = 100
	for name, c := range map[string]struct {
		stage   Stage
		ownSize int64
		theirs  cluster.EtcdGauges
		stays   bool
	}{
		"a joiner gets their whole file": {
			Joining{Place: placeOfA()}, 0, cluster.EtcdGauges{Quota: 900, DBSize: 150, DBInUse: 10}, true,
		},
		"a voter keeps its own file":       {voterA(), 10, cluster.EtcdGauges{Quota: 900, DBSize: 150, DBInUse: 10}, false},
		"a voter that is over it already":  {voterA(), 150, cluster.EtcdGauges{Quota: 900, DBSize: 10, DBInUse: 10}, true},
		"a voter that has missed a growth": {voterA(), 10, cluster.EtcdGauges{Quota: 900, DBSize: 150, DBInUse: 150}, true},
		"the others' is no larger": {
			voterA(), 150, cluster.EtcdGauges{Quota: ownQuota, DBSize: 150, DBInUse: 150}, false,
		},
	} {
		var other wire.ProbeResult
		other.Node = wire.NodeStatus{Instance: "a", ClusterID: ourCluster}
		other.Gauges = c.theirs
		other.Node.Etcd.Quorum = true
		var o Observation
		o.Settings.Quota = ownQuota
		o.Data.DBSize = c.ownSize
		o.Peers.Probes = []wire.ProbeResult{other}
		if p := quotaTooSmall(State{Stage: c.stage}, o, 1); (p != nil) != c.stays {
			t.Errorf("%s: got %v", name, p)
		}
	}
}

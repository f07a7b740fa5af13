package joinflow

import (
	"fmt"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// wholeQuota is the fullness from which a member stays out. A joiner has nothing to lose by
// waiting, so it stays out from cluster.LowQuota on.
const wholeQuota = 1.0

// quotaTooSmall says why this node's etcd must not run beside a quorum that does well
// without it. One member whose database passes its quota raises an alarm that stops the
// writes of all. fullness is the share of the quota from which the node stays out.
//
// Once the others lack a quorum, this member's vote matters more, and it starts. The node
// judges itself, so that this holds beside leaders of any release.
func quotaTooSmall(s State, o Observation, fullness float64) *problem.Problem {
	quota := o.Settings.Quota
	if quota == 0 {
		return nil
	}
	expectedSize := o.Data.DBSize
	var roomier wire.ProbeResult
	for _, other := range o.Peers.Probes {
		inQuorum := other.Answered() && other.Node.ClusterID == s.Stage.place().ClusterID && other.Node.Etcd.Quorum
		if !inQuorum {
			continue
		}
		if other.Gauges.Quota != 0 && other.Gauges.Quota <= quota {
			return nil // The cluster already lives with a quota this small, so this node adds no harm.
		}
		roomier = other
		// A voter has what is in use once it has caught up. Any other gets a copy of the file.
		expectedSize = max(expectedSize, other.Gauges.DBInUse)
		if s.Stage.Phase() != cluster.PhaseVoter {
			expectedSize = max(expectedSize, other.Gauges.DBSize)
		}
	}
	if !roomier.Answered() || float64(expectedSize) < fullness*float64(quota) {
		return nil
	}
	return smallQuota(quota, expectedSize, roomier)
}

func smallQuota(quota, size int64, roomier wire.ProbeResult) *problem.Problem {
	theirs := roomier.Gauges.Quota
	if theirs == 0 {
		theirs = -1 // This is how etcd's flag says that there is none.
	}
	why := problem.New(problem.SettingsDiffer,
		"this node's quota-backend-bytes of %d is too small for the cluster's database; "+
			"it stays out, because it would stop writes on all members", quota).
		AsCritical().
		Because(fmt.Sprintf("the database takes %d bytes", size)).
		Hintf("set `etcd-arg: quota-backend-bytes=%d`, as on %s, and restart this node", theirs, roomier.Node.Name)
	why.Setting = "quota-backend-bytes"
	return why
}

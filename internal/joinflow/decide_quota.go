package joinflow

import (
	"fmt"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// quotaTooSmall says why this node's etcd must not run beside a quorum that does well
// without it. One member whose database passes its quota raises an alarm that stops
// the writes of all. fullness is the share of the quota from which that is near.
//
// The node judges itself, so that this holds beside leaders of any release.
func quotaTooSmall(r StateFile, o Observation, fullness float64) *problem.Problem {
	quota := o.Settings.Quota
	if quota == 0 {
		return nil
	}
	size := o.Data.DBSize
	var larger wire.ProbeResult
	for _, s := range o.Peers.Probes {
		if !s.Answered() || s.Node.ClusterID != r.ClusterID || !s.Node.Etcd.Quorum {
			continue
		}
		// The cluster already lives with a quota this small, so this node adds no harm.
		if s.Gauges.Quota != 0 && s.Gauges.Quota <= quota {
			return nil
		}
		larger = s
		size = max(size, s.Gauges.DBInUse) // A voter has that much once it has caught up.
		if r.Phase != cluster.PhaseVoter {
			size = max(size, s.Gauges.DBSize) // It gets a copy of a member's file.
		}
	}
	if !larger.Answered() || float64(size) < fullness*float64(quota) {
		return nil
	}
	theirs := larger.Gauges.Quota
	if theirs == 0 {
		theirs = -1 // This is how etcd's flag says that there is none.
	}
	p := problem.New(problem.SettingsDiffer,
		"this node's quota-backend-bytes of %d is too small for the cluster's database; it stays out, as it would stop the writes of all", quota).
		AsCritical().
		Because(fmt.Sprintf("the database takes %d bytes", size)).
		Hintf("set `etcd-arg: quota-backend-bytes=%d`, as on %s, and restart this node", theirs, larger.Node.Name)
	p.Setting = "quota-backend-bytes"
	return p
}

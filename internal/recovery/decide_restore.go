package recovery

import (
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// repeatWindow is how long after a restore the same snapshot on another node is taken for
// the next step of etcd's own procedure, which restores on every node, and so is refused.
const repeatWindow = time.Hour

// PlanRestore says what restoring a snapshot here would do, or why it must not be done.
func PlanRestore(s Situation, from Origin) (api.RecoveryPlan, *problem.Problem) {
	if from.IfEmpty {
		if evidence, exists := s.clusterExists(); exists {
			return api.RecoveryPlan{Existing: evidence}, nil
		}
		if refusal := s.refuseUnlessFounder(); refusal != nil {
			return api.RecoveryPlan{}, refusal
		}
	}

	plan := s.basePlan()
	if refusal := s.refuseSecondRecovery(plan, from); refusal != nil {
		return plan, refusal
	}
	plan.Served = max(plan.Served, from.Revision)

	// The original of a copied disk may be out of reach. A restore that replaces nothing
	// cannot stop the original's cluster when the two meet.
	if s.Self.AddressChanged {
		plan.Replaces = 0
		plan.Copy = true
		addNote(&plan, "This data directory was last used at another address, so it is treated as a copy.")
	}
	if plan.Replaces == 0 {
		return s.planSeparateCluster(plan)
	}
	return s.planReplacement(plan, from)
}

// planSeparateCluster completes the plan of a restore that replaces no cluster: a drill, or
// a restore on a new machine.
func (s Situation) planSeparateCluster(plan api.RecoveryPlan) (api.RecoveryPlan, *problem.Problem) {
	addNote(&plan, "It becomes a new cluster of this one node, and replaces no other.")
	for _, other := range s.Others {
		if other.Node.Phase.IsMember() {
			addNote(&plan, "%s belongs to cluster %s, which is not touched and will not follow. "+
				"To replace that cluster, restore on one of its members.", other.Node.Name, other.Node.ClusterID)
			return plan, nil
		}
	}
	plan.Notes = append(plan.Notes, s.notesOnSilentServers()...)
	return plan, s.refuseBesideUnreachedCluster()
}

// planReplacement completes the plan of a restore that replaces this node's cluster.
func (s Situation) planReplacement(plan api.RecoveryPlan, from Origin) (api.RecoveryPlan, *problem.Problem) {
	if refusal := s.refuseBesideUnreachedMembers(); refusal != nil {
		return plan, refusal
	}
	plan.Accepted = s.furthestKnownWrite(from)
	if refusal := s.refuseRepeatedRestore(from); refusal != nil {
		return plan, refusal
	}

	// A running cluster takes writes until it stops, so no revision can bound the loss.
	if _, running := s.quorumStands(); running {
		plan.Accepted = cluster.Everything()
		addNote(&plan, "It replaces the running cluster %s. "+
			"Every write that is not in the snapshot is lost, up to the moment that cluster stops.", plan.Replaces)
		plan.Notes = append(plan.Notes, s.noteOnRunningMembers())
		return plan, nil
	}
	addNote(&plan, "It replaces cluster %s. Every write that is not in the snapshot is lost, up to revision %d.",
		plan.Replaces, plan.Accepted.Revision)
	plan.Notes = append(plan.Notes, s.notesOnSilentMembers()...)
	return plan, nil
}

// furthestKnownWrite is how far this node's cluster is known to have come. The operator
// accepts the loss up to there, and a member that turns out to have more keeps its data.
func (s Situation) furthestKnownWrite(from Origin) cluster.Position {
	var furthest cluster.Position
	if from.ClusterID == s.Self.ClusterID {
		furthest.Revision = from.Revision
	}
	if s.Log != nil {
		furthest = furthest.Max(s.Log.Position())
	}
	for _, other := range s.answeringMembers() {
		if other.Log != nil {
			furthest = furthest.Max(other.Log.Position())
		}
	}
	return furthest
}

// refuseRepeatedRestore refuses the snapshot that another member has just restored. This
// node joins the restored cluster within a second, so by the time the operator types the
// same command here, refuseSecondRecovery finds no other cluster.
func (s Situation) refuseRepeatedRestore(from Origin) *problem.Problem {
	history := s.Self.History
	if len(history) == 0 {
		return nil
	}
	last := history[len(history)-1]
	madeThisCluster := last.By == s.Self.ClusterID && last.Snapshot == from.Checksum
	recent := s.Now.Sub(last.At) < repeatWindow
	restorerAnswers := slices.ContainsFunc(s.answeringMembers(), func(other wire.RecoveryStatus) bool {
		return other.Node.Name == last.Node
	})
	if madeThisCluster && recent && restorerAnswers {
		return problem.New(problem.Superseded,
			"%s has just restored this snapshot, and this node has already followed it", last.Node).
			Hintf("run a restore on one node only; to restore this snapshot once more, run the command on %s", last.Node)
	}
	return nil
}

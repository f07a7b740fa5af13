package recovery

import (
	"errors"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// useOtherData is the hint for a node whose own data cannot make a cluster.
const useOtherData = "run it on another member that still has its data, or use `supervisor snapshot restore`"

// PlanForce says what forcing a quorum here would do, or why it must not be done. The
// caller adds this node's own position to Accepted, once it has replayed its log.
func PlanForce(s Situation) (api.RecoveryPlan, *problem.Problem) {
	plan := s.basePlan()
	if refusal := s.refuseSecondRecovery(plan, Origin{}); refusal != nil {
		return plan, refusal
	}
	if refusal := s.refuseUnlessOriginalMember(); refusal != nil {
		return plan, refusal
	}
	if refusal := s.refuseWhileQuorumStands(); refusal != nil {
		return plan, refusal
	}
	if refusal := s.refuseWithoutData(); refusal != nil {
		return plan, refusal
	}
	if refusal := s.refuseBesideUnreachedMembers(); refusal != nil {
		return plan, refusal
	}

	plan.Accepted.Term = s.Log.Term
	addNote(&plan, "A new cluster replaces cluster %s, with all that %s has: "+
		"the log up to entry %d, and revision %d at most.", plan.Replaces, s.Self.Name, s.Log.Index, s.Log.Revision)
	if s.Self.AddressChanged {
		addNote(&plan, "This data directory was last used at another address. "+
			"If it is a copy, the original cluster stops when the two meet.")
	}
	plan = s.compareLogs(plan)
	plan.Notes = append(plan.Notes, s.notesOnSilentMembers()...)
	if plan.Better != "" {
		addNote(&plan, "%s is the better survivor: run `supervisor force-quorum` there instead.", plan.Better)
	}
	return plan, nil
}

func (s Situation) refuseUnlessOriginalMember() *problem.Problem {
	if s.isCopy() {
		return problem.New(problem.Cloned, "this data directory is a copy of a running node's").
			Hintf("run it on the original")
	}
	if !s.Self.Phase.IsMember() {
		return problem.New(problem.BadRequest, "this node is not a member of a cluster: it is in phase %s", s.Self.Phase).
			Hintf(useOtherData)
	}
	return nil
}

func (s Situation) refuseWhileQuorumStands() *problem.Problem {
	evidence, stands := s.quorumStands()
	if !stands {
		return nil
	}
	return problem.New(problem.BadRequest, "the cluster has not lost its quorum: %s", evidence).
		Hintf("`supervisor status` says what is wrong; to drop a dead member, use `supervisor member remove`")
}

// refuseWithoutData refuses unless this node's log is readable and holds the cluster's data.
func (s Situation) refuseWithoutData() *problem.Problem {
	if s.Log == nil && s.LogReadError != nil {
		return readFailure(s.LogReadError)
	}
	if s.Log == nil {
		return problem.New(problem.DataDamaged, "this node's log or database is lost or unreadable").Hintf(useOtherData)
	}
	if s.Log.Index == 0 || s.isLearnerThatNeverServed() {
		return problem.New(problem.CatchingUp,
			"this node is a learner that never caught up, so it lacks the cluster's data").Hintf(useOtherData)
	}
	return nil
}

// readFailure explains an error that kept this node's data from being read, and that is no
// evidence of damage. The operator must not give up data that is sound.
func readFailure(err error) *problem.Problem {
	if explained, ok := errors.AsType[*problem.Problem](err); ok {
		return explained
	}
	return problem.New(problem.EtcdFailed, "this node's data could not be read to its end; it may still be undamaged").
		Because(err.Error()).
		Hintf("fix what the cause names, and try again; a helper process that was killed usually lacked memory")
}

// isLearnerThatNeverServed goes by the member list: etcd lists a member's client URL once
// that member has applied all that came before its first start.
func (s Situation) isLearnerThatNeverServed() bool {
	own, _ := s.Self.Members.Find(s.Self.MemberID)
	return s.Self.Phase == cluster.PhaseLearner && own.ClientURL == ""
}

// compareLogs says of each member that answered whether its log is ahead of this node's. It
// adds what only they have to the accepted loss, and names the furthest as Better.
func (s Situation) compareLogs(plan api.RecoveryPlan) api.RecoveryPlan {
	furthest := *s.Log
	for _, other := range s.answeringMembers() {
		name := other.Node.Name
		if other.Log == nil {
			addNote(&plan, "%s answers, but cannot read its log now. "+
				"It may be ahead; `supervisor status` there says more.", name)
			continue
		}
		if !other.Log.After(*s.Log) {
			addNote(&plan, "%s answers and is not ahead; it will follow.", name)
			continue
		}
		plan.Accepted = plan.Accepted.Max(other.Log.Position())
		addNote(&plan, "%s is further ahead, at entry %d and revision %d at most. "+
			"Writes that only it has will be lost.", name, other.Log.Index, other.Log.Revision)
		if other.Log.After(furthest) {
			furthest = *other.Log
			plan.Better = name
		}
	}
	return plan
}

package leader

import (
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Disruption is something that the leader plans to do, and that clients or the quorum may suffer from.
type Disruption int

// The disruptions.
const (
	// Removal takes a member off the list. An eviction is a removal too.
	Removal Disruption = iota + 1
	// Defragmentation keeps a member from serving until its database has been rewritten.
	Defragmentation
	// HandOver makes a member the leader. All clients wait for that moment.
	HandOver
)

// Ground is why a disruption may not happen.
type Ground string

// The grounds.
const (
	// NoEvidence means that the members have not been probed, or that there is no rule for the disruption.
	NoEvidence Ground = "no-evidence"
	// LastVoter means that the cluster would have no voter left.
	LastVoter Ground = "last-voter"
	// TooFewServe means that too few voters have proved that they serve.
	TooFewServe Ground = "too-few-serve"
	// Busy means that a defragmentation is in the way. That passes by itself.
	Busy Ground = "busy"
	// CannotLead means that the member cannot lead now.
	CannotLead Ground = "cannot-lead"
)

// Objection is a refusal of MayDisrupt. Decisions read its Ground, and people read its Problem.
type Objection struct {
	Ground  Ground
	Problem *problem.Problem
}

// MayDisrupt says whether a disruption of a member is safe now. It returns nil if it is. Every planned disruption
// asks it first.
//
// A member counts as down unless it has just proved that it serves. A member that is promised, or is being
// defragmented, counts as about to go down.
func MayDisrupt(disruption Disruption, member cluster.Member, o Observation) *Objection {
	if o.Probes == nil {
		return &Objection{NoEvidence, problem.New(problem.CatchingUp, "the leader has not called the members yet")}
	}
	switch disruption {
	case Removal:
		return mayRemove(member, o)
	case Defragmentation:
		return mayDefragment(o)
	case HandOver:
		return mayHandOverTo(member, o)
	default:
		return &Objection{NoEvidence, problem.New(problem.BadRequest, "the leader has no rule for this disruption")}
	}
}

// mayRemove demands that the voters that remain have a quorum among themselves.
func mayRemove(member cluster.Member, o Observation) *Objection {
	if member.Learner {
		return nil
	}
	remaining := o.View.Members.Voters().Without(member.ID)
	if len(remaining) == 0 {
		return &Objection{LastVoter, lastVoter(member)}
	}
	needed := cluster.Quorum(len(remaining))
	serving := remaining.Where(o.proved)
	if len(serving) < needed {
		return &Objection{TooFewServe, costsQuorum(member, remaining, o)}
	}

	// A member that is down already gives the cluster nothing. Its removal leaves as many voters serving as before,
	// and the quorum never grows by it. So a dead or wiped member does not wait for a defragmentation to end.
	inUse := o.proved(member) || o.activeOnRaft(member) || o.isSelf(member)
	if !inUse {
		return nil
	}
	busy := serving.Where(o.busy)
	if len(serving)-len(busy) < needed {
		return &Objection{Busy, removalMustWait(member, busy[0])}
	}
	return nil
}

// mayDefragment demands more than mayRemove, because a defragmentation can always wait: every voter must serve, and
// no other defragmentation may be under way. It does not matter which member is to be defragmented.
func mayDefragment(o Observation) *Objection {
	if busy, found := o.firstBusy(); found {
		return &Objection{Busy, beingDefragmented(busy.Name)}
	}
	// A full database takes no writes until it is defragmented, so that must not wait for a voter that is down.
	if o.View.Alarmed(cluster.AlarmNoSpace) {
		return nil
	}
	for _, voter := range o.View.Members.Voters() {
		if !o.proved(voter) || !o.hasGauges(voter) {
			return &Objection{TooFewServe, voterDoesNotServe(voter)}
		}
	}
	return nil
}

// mayHandOverTo demands a voter that serves, and that is not about to stop.
func mayHandOverTo(next cluster.Member, o Observation) *Objection {
	if next.Learner || o.isSelf(next) || !o.proved(next) {
		why := problem.New(problem.CatchingUp, "%s cannot take over as the leader now", next.Name)
		return &Objection{CannotLead, why}
	}
	if o.busy(next) {
		return &Objection{Busy, beingDefragmented(next.Name)}
	}
	return nil
}

// nextLeaders returns the members to which the leader may hand over.
func nextLeaders(o Observation) cluster.Members {
	return o.View.Members.Where(func(member cluster.Member) bool { return MayDisrupt(HandOver, member, o) == nil })
}

func lastVoter(member cluster.Member) *problem.Problem {
	return problem.New(problem.BadRequest, "%s is the last voter, and the cluster would end with it", member.Name).
		Hintf("join another node first; to retire the cluster, stop the service")
}

func costsQuorum(member cluster.Member, remaining cluster.Members, o Observation) *problem.Problem {
	var missing, causes []string
	for _, voter := range remaining {
		if o.proved(voter) {
			continue
		}
		missing = append(missing, voter.Name)
		if fault := o.probeOf(voter).Fault; fault != nil {
			causes = append(causes, fault.Cause)
		}
	}
	names := strings.Join(missing, ", ")
	return problem.New(problem.NoQuorum,
		"removing %s would cost quorum: %d of the remaining %d voters answer, %d needed; not answering: %s",
		member.Name, len(remaining)-len(missing), len(remaining), cluster.Quorum(len(remaining)), names).
		Because(strings.Join(causes, "; ")).
		Hintf("bring back or remove %s first", names)
}

func removalMustWait(member, busy cluster.Member) *problem.Problem {
	return problem.New(problem.CatchingUp, "%s is needed for quorum while %s is being defragmented",
		member.Name, busy.Name).
		Hintf("try again when that is done")
}

func beingDefragmented(name string) *problem.Problem {
	return problem.New(problem.BadRequest, "%s is being defragmented", name).Hintf("try again when it is done")
}

func voterDoesNotServe(voter cluster.Member) *problem.Problem {
	return problem.New(problem.MemberUnreachable, "cannot defragment while %s does not serve", voter.Name).
		Hintf("a member serves no clients while it is defragmented, so all the others must be up; "+
			"bring %s back or remove it", voter.Name)
}

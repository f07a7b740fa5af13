package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// whyNoQuorum is the last step of WhyNotServing: etcd runs, and nothing else is known to be wrong.
func whyNoQuorum(f Facts) *problem.Problem {
	voters := countVoters(f)
	othersHaveQuorum := f.Peers.QuorumSeen(f.Self.ClusterID)

	var why *problem.Problem
	switch {
	case voters.tooFewReachable():
		why = majorityUnreachable(voters)
	case othersHaveQuorum && f.Self.Phase == cluster.PhaseLearner:
		why = catchingUp()
	case othersHaveQuorum && !f.Etcd.Ready:
		why = behindTheOthers()
	case !f.Etcd.Ready:
		why = problem.New(problem.EtcdStarting, "etcd has started, and waits for the election of a leader")
	default:
		why = readsAreNotConfirmed(voters)
	}
	// What went wrong in calling the missing voters says more than etcd's timeout.
	return why.Because(cmp.Or(strings.Join(voters.causes, "; "), f.Etcd.QuorumError))
}

// voterCount says how many voters there are, and which of them cannot vote.
type voterCount struct {
	total int
	// missing has the names of those that cannot vote, and faults has one description for each.
	missing []string
	faults  []string
	// causes has the underlying errors of the faults that have one.
	causes []string
}

func countVoters(f Facts) voterCount {
	voters := f.Self.Members.Voters()
	count := voterCount{total: len(voters)}
	for _, voter := range voters {
		fault := f.faultOf(voter)
		if fault == nil || fault.stillVotes {
			continue
		}
		count.missing = append(count.missing, voter.Name)
		count.faults = append(count.faults, fault.describe(voter))
		if fault.cause != "" {
			count.causes = append(count.causes, fault.cause)
		}
	}
	return count
}

func (c voterCount) reachable() int {
	return c.total - len(c.missing)
}

// tooFewReachable is false while the node knows no member list, since it cannot count then.
func (c voterCount) tooFewReachable() bool {
	return c.total > 0 && c.reachable() < cluster.Quorum(c.total)
}

// withFaults returns a summary followed by what is wrong with each missing voter.
func (c voterCount) withFaults(summary string) string {
	return strings.Join(slices.Concat([]string{summary}, c.faults), "; ")
}

func majorityUnreachable(voters voterCount) *problem.Problem {
	summary := fmt.Sprintf("%d of %d voters reachable, %d needed",
		voters.reachable(), voters.total, cluster.Quorum(voters.total))
	them := "them"
	if len(voters.missing) == 1 {
		them = "it"
	}
	return problem.New(problem.NoQuorum, "%s", voters.withFaults(summary)).
		Hintf("start %s, or fix the network to %s. This node then serves again by itself. "+
			"Only if a majority of the voters is lost permanently, run `supervisor force-quorum` on this node",
			strings.Join(voters.missing, " or "), them)
}

func behindTheOthers() *problem.Problem {
	return problem.New(problem.EtcdStarting, "the other members have quorum, but this node's etcd is not ready yet").
		Hintf("wait, since it may be catching up. Its data is not touched, because it may hold the only copy of a write. " +
			"If this lasts, run `supervisor rejoin --force` to set the data aside and copy it from the other members")
}

func readsAreNotConfirmed(voters voterCount) *problem.Problem {
	summary := fmt.Sprintf("%d of %d voters reachable, but no quorum confirms a read", voters.reachable(), voters.total)
	return problem.New(problem.NoQuorum, "%s", voters.withFaults(summary)).
		Hintf("the election of a leader takes a second or two. If this lasts longer, look for a slow disk, " +
			"or for a firewall that blocks the peer port in one direction")
}

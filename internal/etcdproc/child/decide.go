package child

import (
	"errors"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

var errBasisChanged = errors.New("the leader or the member list changed meanwhile")

// standing is what a member knows of its cluster when it is asked for a change.
type standing struct {
	leads   bool
	term    uint64
	members cluster.Members
}

// checkBasis refuses a change unless the cluster is still as it was when the change was judged safe.
//
// A follower would forward the proposal to a leader whose list may be another. And a member that leads again in a
// later term may not yet have applied a change that was made in between.
func checkBasis(now standing, change cluster.Change) error {
	if !now.leads || now.term != change.Term || !now.members.SameInRaft(change.Basis) {
		return errBasisChanged
	}
	return nil
}

// follower is what a leader knows of another member.
type follower struct {
	id        cluster.ID
	learner   bool
	connected bool
	// stored is the index up to which its log is known to match the leader's.
	stored uint64
	// answered means that it has answered the leader within about an election timeout.
	answered bool
}

// fitnessToLead ranks by the length of the log. A recent answer only breaks a tie.
func (f follower) fitnessToLead() uint64 {
	fitness := 2 * f.stored
	if f.answered {
		fitness++
	}
	return fitness
}

// bestFollower returns the connected voter that can take over soonest, or zero if there is none.
func bestFollower(followers []follower) cluster.ID {
	var best follower
	for _, candidate := range followers {
		eligible := candidate.connected && !candidate.learner
		if eligible && candidate.fitnessToLead() > best.fitnessToLead() {
			best = candidate
		}
	}
	return best.id
}

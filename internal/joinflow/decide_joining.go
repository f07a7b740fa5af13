package joinflow

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// decide asks for admission under a member ID whose etcd has never run.
//
// The order is: the leader lists the ID, the node creates its WAL, it saves that it is a
// learner, and only then etcd starts. So a learner without a WAL has lost it, and a
// joining node has never voted.
func (j Joining) decide(s State, o Observation) Decision {
	if d, removed := applyRemoval(s, o); removed {
		return d
	}
	// The cases run from the last step back to the first, so that a restart goes on where it stopped.
	hasOwnWAL := o.Data.MemberID == j.MemberID && o.Data.ClusterID == j.ClusterID
	switch {
	case hasOwnWAL:
		return save(j.admitted(s, o), "admitted as a learner")
	case o.Data.Present:
		return idle(strayData())
	case !o.hasCAs():
		return seekCAs(s, o)
	case o.PortProblem != nil:
		return retry(o.PortProblem)
	case !o.Peers.HeardEnough:
		return idle(nil) // It does not know yet which member can pass a request on.
	case leaderSays(s, o, wire.OutcomeListed):
		d := save(j.listed(s, o), "")
		d.Act = ActPrepareLog
		return d
	}
	if why := quotaTooSmall(s, o, cluster.LowQuota); why != nil {
		return idle(why)
	}
	return ask(o, wire.OpAdmit)
}

// listed ties the member ID to the address at which the leader has listed it.
func (j Joining) listed(s State, o Observation) State {
	j.PeerURL = o.Self.PeerURL
	j.Members = o.Answer.Members
	j.ObservedAt = o.Now
	s.NodeIP = o.NodeIP
	return s.become(j)
}

// admitted returns the state of the new learner.
func (j Joining) admitted(s State, o Observation) State {
	if s.Order.Intent == "" {
		s.Order = Order{} // A `rejoin` ends here.
	}
	return s.becomeMember(Member{Place: j.Place}, o.here())
}

// leaderSays reports whether the last step got this outcome from the node's own cluster,
// about its current member ID. An answer about anything else changes nothing.
func leaderSays(s State, o Observation, outcome wire.Outcome) bool {
	place := s.Stage.place()
	answer := o.Answer
	if answer == nil || answer.ClusterID != place.ClusterID || answer.Member.ID != place.MemberID {
		return false
	}
	return answer.Outcome == outcome
}

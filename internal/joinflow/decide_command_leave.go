package joinflow

import "github.com/etcdsupervisor/etcd-supervisor/internal/problem"

// takeLeave answers a new `leave`, with or without --purge.
func takeLeave(s State, o Observation) Decision {
	order := o.Command.order()
	switch stage := s.Stage.(type) {
	case Removed:
		nothingToPurge := !o.hasCAs() && !o.Data.Present && stage.Members == nil
		if order.Intent == IntentLeave || nothingToPurge {
			return unchanged("this node has already left the cluster")
		}
		return save(s.withOrder(order), "")
	case Founding:
		return refuse(problem.New(problem.BadRequest, "this node is founding a cluster, and the last voter cannot leave"))
	case Discovering:
		return leaveAlone(s, order,
			"stopped looking for a cluster", "this node was not a member, and no longer tries to become one")
	case Cloned:
		// The entry in the member list is the original's, and must stay.
		return leaveAlone(s, order, "this copy stays out", "this copy stays out; the original is still a member")
	}
	if !quorumInSight(s, o) {
		return refuse(problem.New(problem.NoQuorum, "cannot leave: the cluster has no quorum that this node can reach").
			Hintf("bring back the members that `supervisor status` names, and try again"))
	}
	return save(s.withOrder(order), "") // pursueOrder takes it from here.
}

// leaveAlone is the `leave` of a node that has no entry for a leader to remove. A purge
// is saved as an order, and gets its event and its reply when the files are gone.
func leaveAlone(s State, order Order, event, reply string) Decision {
	out := s.becomeRemoved(s.Stage.place())
	if order.Intent == IntentPurge {
		return save(out.withOrder(order), "")
	}
	return save(out.withOrder(Order{}), event).done(reply)
}

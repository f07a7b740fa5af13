package joinflow

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// decide stays out until an operator says otherwise, and finishes a `leave --purge`.
func (r Removed) decide(s State, o Observation) Decision {
	if s.Order.Intent != IntentPurge || !o.etcdStopped() {
		return stayOut(o, problem.New(problem.Removed, "this node was removed from its cluster, and stays out").
			Hintf("run `supervisor rejoin` to set its data aside and join again"))
	}
	if o.LastAct != ActPurge {
		return Decision{Act: ActPurge}
	}
	r.Members = nil
	r.History = nil
	return save(s.become(r).withOrder(Order{}), "deleted this node's keys, token and data").
		done("this node has left the cluster; its keys, token and data are deleted")
}

// applyRemoval acts on the leader's answer that the node's member ID is not listed. The
// leader gives that answer only from a list that a quorum has confirmed.
//
// This is the only way in which a member gives up its data without an operator's --force
// or a recovery.
func applyRemoval(s State, o Observation) (_ Decision, removed bool) {
	forGood := leaderSays(s, o, wire.OutcomeRemoved)
	if !forGood && !leaderSays(s, o, wire.OutcomeEvicted) {
		return Decision{}, false
	}
	place := s.Stage.place()
	place.Members = o.Answer.Members
	place.ObservedAt = o.Now
	out := s.becomeRemoved(place)

	switch {
	case s.Order.Intent == IntentRejoin:
		return rejoin(s, o, place, newSetAside(o, byOperator, "rejoin")), true
	case s.Order.Intent == IntentPurge:
		return save(out, "left the cluster"), true // The order stays until the files are deleted.
	case s.Order.Intent == IntentLeave:
		return save(out.withOrder(Order{}), "left the cluster").done("this node has left the cluster"), true
	case forGood:
		return save(out.withOrder(Order{}), "an operator removed this node from the cluster"), true
	}
	return rejoinAfterEviction(s, o, place), true
}

// rejoinAfterEviction starts over under a new member ID. The leader gives the same answer
// to a node that it evicted and to one that asked to retire, so the node works out which
// it was. That only names the folder and the event.
func rejoinAfterEviction(s State, o Observation, place Place) Decision {
	cause := "evicted"
	event := "the cluster has evicted this node"
	if member, hasData := memberIn(s.Stage); hasData && o.etcdStopped() {
		switch {
		case s.addressChanged(o.here()):
			cause = "moved"
			event = "this node's address has changed"
		case member.damage(o) != "":
			cause = "damaged"
			event = "etcd's data is lost or damaged"
			if member.failsOnItsData(o) {
				s.RebuiltAt = o.Now
			}
		}
	}
	next := withNewMemberID(s, o, place, newSetAside(o, automatic, cause))
	return save(next, event+"; the cluster has a quorum without it, so it joins again under a new member ID")
}

// withNewMemberID returns the state of a node that sets its data aside, and joins the
// cluster of the given place again. The member ID of that place becomes the former one.
func withNewMemberID(s State, o Observation, place Place, aside SetAside) State {
	former := place.MemberID
	place.MemberID = o.SpareID
	place.PeerURL = ""
	s.NodeIP = o.NodeIP
	s.SetAside = &aside
	return s.become(joiningStage(place, former))
}

// withoutCluster returns the state of a node that sets its data aside, and has to find its
// cluster's CAs before it can join.
func withoutCluster(s State, o Observation, leads Leads, aside SetAside) State {
	s.NodeIP = o.NodeIP
	s.SetAside = &aside
	s.Order.Intent = ""
	// Keys are set aside only when another cluster is known to exist.
	return s.become(Discovering{MustNotFound: mustNotFound(s.Stage) || aside.Trust, Leads: leads})
}

// noMemberID is for a place whose member ID the leader must not remove on this node's
// behalf: it is not listed any more, or it belongs to the original of a copied disk.
const noMemberID cluster.ID = 0

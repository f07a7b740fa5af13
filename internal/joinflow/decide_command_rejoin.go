package joinflow

import (
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// takeRejoin answers a new `rejoin`.
//
// Without --force it never risks data: it brings back a removed node, calls off a `leave`,
// or has damaged data rebuilt once a quorum agrees.
func takeRejoin(s State, o Observation) Decision {
	force := o.Command.Force
	aside := newSetAside(o, byOperator, "rejoin")
	place := s.Stage.place()
	toOtherCluster := force && expectedByOtherCluster(s, o)
	switch {
	case is[Removed](s.Stage) && s.Order.Intent == IntentPurge:
		return s.Stage.decide(s, o) // The purge ends first.
	case is[Removed](s.Stage) && !toOtherCluster:
		place.MemberID = noMemberID
		return rejoin(s, o, place, aside)
	case s.Order.Intent.leaves():
		return save(s.withOrder(Order{}), "cancelled the command to leave").done("this node no longer tries to leave")
	case !force && !hasDamage(s, o):
		return unchanged("this node is in phase " + string(s.Stage.Phase()) +
			" and has not been removed; --force would rebuild it anyway")
	case toOtherCluster:
		// The old keys and the old members are of no use there.
		aside.Trust = true
		leads := place.Leads
		leads.Members = nil
		leads.Contacts = rivalURLs(place, o)
		return rejoin(s, o, Place{Leads: leads}, aside)
	case force && is[Cloned](s.Stage):
		// The node ID and the member ID both stay with the original.
		s.NodeID = cluster.NodeID(o.SpareID.String())
		place.MemberID = noMemberID
		return rejoin(s, o, place, aside)
	}
	return rebuild(s, o, aside)
}

// rebuild gives up the node's data, to join its own cluster again.
func rebuild(s State, o Observation, aside SetAside) Decision {
	phase := s.Stage.Phase()
	switch {
	case isOnlyVoter(s, o):
		return refuse(problem.New(problem.BadRequest, "this node is its cluster's only voter, so there is nothing to rejoin"))
	case phase.IsMember() && quorumInSight(s, o):
		// Even with --force the leader is asked first, when there is one to ask.
		return save(s.withOrder(o.Command.order()), "")
	case !o.Command.Force:
		return refuse(problem.New(problem.NoQuorum, "no quorum confirms that the cluster works without this node's data").
			Hintf("bring up the other members; `supervisor rejoin --force` sets the data aside without asking them"))
	}
	onItsWayIn := phase == cluster.PhaseJoining || phase == cluster.PhaseLearner
	if onItsWayIn && o.etcdStopped() && !o.Data.Present {
		return unchanged("this node has no data, and is already joining")
	}
	return rejoin(s, o, s.Stage.place(), aside)
}

// rejoin starts over on an operator's word, in the cluster of the given place if it can.
func rejoin(s State, o Observation, place Place, aside SetAside) Decision {
	s.Order.Intent = ""
	if o.Command != nil {
		s.Order.Actor = o.Command.Actor
	}
	next := withNewMemberID(s, o, place, aside)
	if place.ClusterID == 0 || !o.hasCAs() {
		next = withoutCluster(s, o, place.Leads, aside)
	}
	return save(next, "joining again on an operator's command").done("this node sets its data aside and joins again")
}

func hasDamage(s State, o Observation) bool {
	member, hasData := memberIn(s.Stage)
	return hasData && member.damage(o) != ""
}

// isOnlyVoter reports whether no other node has the cluster's data.
func isOnlyVoter(s State, o Observation) bool {
	if is[Founding](s.Stage) {
		return true
	}
	member, hasData := memberIn(s.Stage)
	if !hasData || o.Peers.QuorumSeen(member.ClusterID) {
		return false
	}
	return len(knownMembers(s, o).Voters().Without(member.MemberID)) == 0
}

// expectedByOtherCluster reports whether `rejoin --force` means "join that other cluster".
func expectedByOtherCluster(s State, o Observation) bool {
	place := s.Stage.place()
	return len(rivalURLs(place, o)) > 0 || claimedByOtherCluster(place, o) || settingsLeadElsewhere(s, o)
}

// rivalURLs returns the URLs of other clusters that replaced the same one as this node's
// did. That happens when a recovery is run on two nodes.
func rivalURLs(place Place, o Observation) []string {
	var urls []string
	for _, peer := range o.Peers.Histories {
		current := peer.ClusterID == peer.History.Head()
		if peer.ClusterID != place.ClusterID && current && place.History.Rivals(peer.History) != 0 {
			urls = append(urls, peer.URL)
		}
	}
	return urls
}

// claimedByOtherCluster reports whether an unrelated cluster lists this node's address.
func claimedByOtherCluster(place Place, o Observation) bool {
	if place.ClusterID == 0 {
		return false
	}
	return slices.ContainsFunc(o.Peers.RecentClaims, func(claim wire.Claim) bool {
		return claim.ClusterID != place.ClusterID && !place.History.Replaces(claim.ClusterID)
	})
}

// settingsLeadElsewhere reports whether a server in the settings belongs to another
// cluster. A fellow member's address does not count: there the stranger is the one to move.
func settingsLeadElsewhere(s State, o Observation) bool {
	return slices.ContainsFunc(o.Settings.urls(), func(url string) bool {
		probe, _ := o.Peers.At(url)
		fellowMember := s.Stage.Phase().IsMember() && s.Stage.place().listsURL(url)
		return probe.Fault.Is(wire.OtherCluster) && !fellowMember
	})
}

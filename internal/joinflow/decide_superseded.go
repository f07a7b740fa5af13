package joinflow

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// This file is the other nodes' side of a recovery. The cluster that the recovery made is
// called the successor.

// noticeReplacement takes a node out of service when a peer says that its cluster was
// replaced. It also saves any later news, such as a second recovery.
func noticeReplacement(s State, o Observation) (_ Decision, found bool) {
	if is[Removed](s.Stage) || is[Cloned](s.Stage) {
		return Decision{}, false // These stay out anyway.
	}
	place := s.Stage.place()
	history := bestSuccessor(place, o).History
	if !history.Replaces(place.ClusterID) {
		return Decision{}, false
	}
	if !o.etcdStopped() {
		// This comes before the save, which a full disk could refuse.
		return Decision{Act: ActStop, Problem: waitingForSuccessor(history)}, true
	}
	if is[Superseded](s.Stage) && history.Head() == place.History.Head() {
		return Decision{}, false
	}
	place.History = history
	superseded := Superseded{Place: place, Was: s.Stage.Phase()}
	d := save(s.become(superseded), replacedBy(history)+"; this node no longer serves clients")
	d.Problem = waitingForSuccessor(history)
	return d, true
}

// decide takes the node into the successor, if the operator has accepted the loss of all
// that it holds.
func (u Superseded) decide(s State, o Observation) Decision {
	successor := bestSuccessor(u.Place, o)
	command := o.Command
	switch {
	case command != nil && command.Intent != IntentRejoin:
		return u.leave(s, command.order())
	case command != nil && command.Force:
		return save(u.follow(s, o, successor), "joining the successor on an operator's command").
			done("this node sets its data aside and joins the successor")
	case command == nil && !o.hasCAs():
		return seekCAs(s, o) // Without the CAs it would never see the successor serve.
	}
	return u.followIfLossAccepted(s, o, successor)
}

// followIfLossAccepted is the way into the successor that needs no --force.
func (u Superseded) followIfLossAccepted(s State, o Observation, successor wire.PeerHistory) Decision {
	accepted := successor.History.From(u.ClusterID)[0].Accepted
	mayHoldMore := o.Data.Present && accepted != cluster.Everything()
	if mayHoldMore && o.Position == nil {
		return Decision{Act: ActMeasure}
	}
	if mayHoldMore && !accepted.Covers(*o.Position) {
		return waitOrRefuse(o, unacceptedWrites(successor.History, *o.Position, accepted))
	}
	// The data stays until the successor is seen to work: it may be needed for another try.
	if !successor.Serving || o.Command != nil {
		return waitOrRefuse(o, waitingForSuccessor(successor.History))
	}
	return save(u.follow(s, o, successor),
		"the operator has accepted the loss of all data on this node, so it joins the successor")
}

// waitOrRefuse gives a plain `rejoin`, which never risks data, the reason for the wait.
func waitOrRefuse(o Observation, why *problem.Problem) Decision {
	if o.Command != nil {
		return refuse(why)
	}
	return idle(why)
}

// leave needs no leader, since the replaced cluster's member list no longer matters.
func (u Superseded) leave(s State, order Order) Decision {
	out := s.becomeRemoved(u.Place)
	if order.Intent == IntentPurge {
		return save(out.withOrder(order), "left the replaced cluster")
	}
	return save(out.withOrder(Order{}), "left the replaced cluster").done("this node has left the cluster")
}

// follow returns the state of a node that starts over in the successor. The old member
// list stays, because the successor is at one of its addresses.
func (u Superseded) follow(s State, o Observation, successor wire.PeerHistory) State {
	leads := Leads{Members: u.Members, ObservedAt: u.ObservedAt}
	if successor.URL != "" {
		leads.Contacts = []string{successor.URL}
	}
	aside := newSetAside(o, byOperator, "superseded")
	if otherCAs := len(u.History.From(u.ClusterID).Signed()) > 0; otherCAs {
		aside.Trust = true
		return withoutCluster(s, o, leads, aside)
	}
	// A `rejoin` is fulfilled by this. A `leave` goes on in the successor.
	if s.Order.Intent == IntentRejoin {
		s.Order.Intent = ""
	}
	place := Place{ClusterID: u.History.Head(), MemberID: noMemberID, Leads: leads, History: u.History}
	return withNewMemberID(s, o, place, aside)
}

// credibility ranks reports that the node's cluster was replaced. Recoveries can overlap,
// so the reports may name different successors.
type credibility int

const (
	noReport credibility = iota
	// hearsay is from the node's own saved history, or from a node that does not serve.
	hearsay
	// servingRival is from a successor that serves, and is not the one that is saved.
	servingRival
	// servingSuccessor is from the saved successor, which serves.
	servingSuccessor
	// servingLaterSuccessor is from a cluster that has replaced the saved successor too.
	servingLaterSuccessor
)

// bestSuccessor returns the most credible report that the node's cluster was replaced.
// Without one from a peer, it has the node's own history and no URL.
func bestSuccessor(place Place, o Observation) wire.PeerHistory {
	best := wire.PeerHistory{History: place.History}
	bestRank := noReport
	if place.replaced() {
		bestRank = hearsay
	}
	for _, peer := range o.Peers.Histories {
		// A peer whose own cluster is replaced does not speak for the successor.
		peer.Serving = peer.Serving && peer.ClusterID == peer.History.Head()
		if rank := rankReport(place, peer); rank > bestRank {
			best = peer
			bestRank = rank
		}
	}
	return best
}

func rankReport(place Place, peer wire.PeerHistory) credibility {
	saved := place.History.Head()
	switch {
	case !peer.History.Replaces(place.ClusterID):
		return noReport
	case !peer.Serving:
		return hearsay
	case peer.History.Replaces(saved):
		return servingLaterSuccessor
	case peer.ClusterID == saved:
		return servingSuccessor
	}
	return servingRival
}

const forceHint = "its data is untouched; `supervisor rejoin --force` sets it aside and joins the successor"

func replacedBy(history cluster.History) string {
	return "cluster " + history.Head().String() + " has replaced this node's cluster"
}

func waitingForSuccessor(history cluster.History) *problem.Problem {
	return problem.New(problem.Superseded, "%s", replacedBy(history)).
		AsWarning().
		Hintf("this node follows by itself once that cluster serves; `supervisor status` on its nodes says why it does not")
}

func unacceptedWrites(history cluster.History, held, accepted cluster.Position) *problem.Problem {
	return problem.New(problem.Superseded,
		"%s, but this node holds writes whose loss nobody has accepted: "+
			"it is at revision %d (term %d), and the loss was accepted only up to revision %d (term %d)",
		replacedBy(history), held.Revision, held.Term, accepted.Revision, accepted.Term).
		Hintf(forceHint)
}

// unmeasuredWrites reports data that could not be read, and so may hold anything.
func unmeasuredWrites(history cluster.History, err error) *problem.Problem {
	return problem.New(problem.Superseded,
		"%s, and this node cannot tell whether it holds writes whose loss nobody has accepted", replacedBy(history)).
		Because(err.Error()).
		Hintf(forceHint)
}

package joinflow

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// applyCommand takes up a new `leave` or `rejoin`, or pursues the one that is saved.
func applyCommand(s State, o Observation) (_ Decision, decided bool) {
	if !isNewCommand(s, o) {
		return pursueOrder(s, o)
	}
	if o.Command.Intent == IntentRejoin {
		return takeRejoin(s, o), true
	}
	return takeLeave(s, o), true
}

// isNewCommand is false for a command that repeats the saved order: its operator just
// waits for that order's verdict. With --force and no quorum, waiting is not what they want.
func isNewCommand(s State, o Observation) bool {
	if o.Command == nil {
		return false
	}
	return o.Command.Intent != s.Order.Intent || o.Command.Force && !quorumInSight(s, o)
}

// quorumInSight reports whether this member, or one that it is in touch with, has a quorum.
func quorumInSight(s State, o Observation) bool {
	return o.Etcd.Quorum || o.Peers.QuorumSeen(s.Stage.place().ClusterID)
}

// pursueOrder asks the leader to take the node's member ID off the list.
func pursueOrder(s State, o Observation) (_ Decision, decided bool) {
	if !s.waitsForLeader() {
		return Decision{}, false
	}
	if d, removed := applyRemoval(s, o); removed {
		return d, true
	}
	if o.Command == nil && listedAtFormerAddress(s, o) {
		// An ordinary step corrects the address first. Until then no node can join, and
		// this one may have to wait for a newcomer before it can go.
		return Decision{}, false
	}
	if refusedForGood(o) {
		return callOff(s, o.Answer.Problem), true
	}
	if !quorumInSight(s, o) {
		// Ordinary steps go on, since the quorum may need this node's etcd.
		return Decision{}, false
	}
	if o.Answer != nil {
		// The leader has just not done it. One ordinary step runs before the node asks
		// again, so that a stopped etcd is still restarted.
		return Decision{}, false
	}
	if s.Order.Intent == IntentRejoin {
		return ask(o, wire.OpRetire), true
	}
	return ask(o, wire.OpLeave), true
}

// waitsForLeader reports whether there is an order that the leader has yet to carry out.
func (s State) waitsForLeader() bool { return s.Order.Intent != "" && !is[Removed](s.Stage) }

// listedAtFormerAddress reports whether a serving member's entry has not followed its move.
func listedAtFormerAddress(s State, o Observation) bool {
	entry, listed := o.Etcd.Members.Find(s.Stage.place().MemberID)
	return listed && o.Etcd.Serving() && entry.PeerURL != o.Self.PeerURL
}

// refusedForGood reports whether the leader's answer ends the saved order. An operator who
// still waits is told of any refusal. One who has gone was told that the command completes
// by itself, so the order then waits for voters that are missing.
func refusedForGood(o Observation) bool {
	if o.Answer == nil || o.Answer.Outcome != wire.OutcomeRefused {
		return false
	}
	return o.Command != nil || !o.Answer.LacksVoters()
}

func callOff(s State, refusal *problem.Problem) Decision {
	event := "`" + s.Order.Intent.typed() + "` is cancelled, and this node stays as it is: " + refusal.Message
	d := save(s.withOrder(Order{}), event)
	d.Verdict = &Verdict{Refusal: refusal}
	return d
}

// pendingProblem reports an order that waits. whyPending is why the leader has not carried
// it out, if that is known.
func pendingProblem(s State, whyPending *problem.Problem) *problem.Problem {
	if !s.waitsForLeader() {
		return nil
	}
	pending := problem.New(problem.CommandPending,
		"`%s` was run on this node, and takes effect as soon as the cluster can work without it", s.Order.Intent.typed())
	if whyPending != nil {
		pending = pending.Because(whyPending.Message)
	}
	if s.Order.Intent.leaves() {
		return pending.Hintf("bring back the members that are missing; `supervisor rejoin` cancels the command")
	}
	return pending.Hintf("bring back the members that are missing")
}

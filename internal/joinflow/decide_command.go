package joinflow

import (
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Command is an operator's `leave`, `rejoin` or recovery.
type Command struct {
	Intent Intent
	Force  bool
	Actor  string
	// Recovery goes with IntentRecover.
	Recovery Recovery
}

func (i Intent) leaves() bool { return i == IntentLeave || i == IntentPurge }

// command is how the operator gave a recorded intent.
func (i Intent) command() string {
	if i == IntentPurge {
		return "leave --purge"
	}
	return string(i)
}

// Verdict ends a command, with a result or a refusal.
type Verdict struct {
	api.Result
	Refusal *problem.Problem
}

func done(message string) *Verdict {
	return &Verdict{Result: api.Result{Changed: true, Message: message}}
}

func unchanged(message string) Decision {
	return Decision{Verdict: &Verdict{Result: api.Result{Message: message}}}
}

func refuse(p *problem.Problem) Decision { return Decision{Verdict: &Verdict{Refusal: p}} }

// obey takes up a new command, or pursues the recorded one. While no quorum is
// in sight the usual loop goes on, since the quorum may need this node's etcd.
func obey(r StateFile, o Observation) (Decision, bool) {
	quorum := o.Etcd.Quorum || o.Peers.QuorumSeen(r.ClusterID)
	if c := o.Command; c != nil && (c.Intent != r.Intent || c.Force && !quorum) {
		if c.Intent == IntentRejoin {
			return takeRejoin(r, o, quorum), true
		}
		return takeLeave(r, o, quorum), true
	}
	if r.Intent == "" || r.Phase == cluster.PhaseRemoved {
		return Decision{}, false
	}
	if d, ok := heed(r, o); ok {
		return d, true
	}
	if o.Command == nil && listedElsewhere(r, o) {
		// The usual loop corrects the address first. Until then no node can join, and
		// this one may have to wait for a newcomer before it can go.
		return Decision{}, false
	}
	if refusedForGood(o) {
		event := "`" + r.Intent.command() + "` is called off, and this node stays as it is: " + o.Answer.Problem.Message
		r.Intent, r.Actor = "", ""
		return save(r, event).with(&Verdict{Refusal: o.Answer.Problem}), true
	}
	op := wire.OpLeave
	if r.Intent == IntentRejoin {
		op = wire.OpRetire
	}
	// Having asked in vain, it lets the usual loop have a step.
	return Decision{Act: ActAsk, Op: op}, quorum && o.Answer == nil
}

// listedElsewhere reports whether a serving member is still listed at a former address.
func listedElsewhere(r StateFile, o Observation) bool {
	self, listed := o.Etcd.Members.Find(r.MemberID)
	return listed && o.Etcd.Serving() && self.PeerURL != o.Self.PeerURL
}

// refusedForGood reports whether the leader's answer ends the recorded intent. An
// operator who still waits is told of any refusal. One who has gone was told that
// the command completes by itself, so it waits for members that are missing.
func refusedForGood(o Observation) bool {
	if o.Answer == nil || o.Answer.Outcome != wire.OutcomeRefused {
		return false
	}
	return o.Command != nil || o.Answer.Problem.Reason != problem.NoQuorum
}

// pendingProblem reports a recorded intent. obstacle is why the leader has not
// carried it out, if that is known.
func pendingProblem(r StateFile, obstacle *problem.Problem) *problem.Problem {
	if r.Intent == "" || r.Phase == cluster.PhaseRemoved {
		return nil
	}
	p := problem.New(problem.CommandPending, "`%s` was run on this node, and takes effect as soon as the cluster can do without it",
		r.Intent.command())
	if obstacle != nil {
		p = p.Because(obstacle.Message)
	}
	if r.Intent.leaves() {
		return p.Hintf("bring back the members that are missing; `supervisor rejoin` calls it off")
	}
	return p.Hintf("bring back the members that are missing")
}

func takeLeave(r StateFile, o Observation, quorum bool) Decision {
	c := o.Command
	switch {
	case r.Phase == cluster.PhaseRemoved && (c.Intent == IntentLeave || o.Has != Trusted && !o.Data.Present && r.Members == nil):
		return unchanged("this node has already left the cluster")
	case r.Phase == cluster.PhaseFounding:
		return refuse(problem.New(problem.BadRequest, "this node is founding a cluster, and the last voter cannot leave"))
	case r.Phase == cluster.PhaseDiscovering && c.Intent == IntentLeave:
		r.Phase = cluster.PhaseRemoved
		return save(r, "stopped looking for a cluster").with(done("this node was not a member, and no longer tries to become one"))
	case r.Phase == cluster.PhaseDiscovering:
		r.Phase = cluster.PhaseRemoved
	case o.Cloned != nil:
		// The entry is the original's. Only this copy retires.
		if r.Phase = cluster.PhaseRemoved; c.Intent == IntentLeave {
			return save(r, "this copy stays out").with(done("this copy stays out; the original is still a member"))
		}
	case r.Phase != cluster.PhaseRemoved && !quorum:
		return refuse(problem.New(problem.NoQuorum, "cannot leave: the cluster has no quorum that this node can reach").
			Hintf("bring back the members that `supervisor status` names, and try again"))
	}
	r.Intent, r.Actor = c.Intent, c.Actor
	return save(r, "")
}

func takeRejoin(r StateFile, o Observation, quorum bool) Decision {
	c, aside := o.Command, setAside(o, byOperator, "rejoin")
	switch {
	case r.Phase == cluster.PhaseRemoved && r.Intent == IntentPurge:
		return removed(r, o)
	case r.Phase == cluster.PhaseRemoved && (!c.Force || !foreign(r, o)):
		return rejoin(r, o, aside)
	case r.Intent.leaves():
		r.Intent, r.Actor = "", ""
		return save(r, "called off leaving").with(done("this node no longer tries to leave"))
	case !c.Force && (!r.Phase.IsMember() || damage(r, o) == ""):
		return unchanged("this node is in phase " + string(r.Phase) + " and has not been removed; --force would rebuild it all the same")
	case c.Force && foreign(r, o):
		aside.Trust = true
		r.ClusterID, r.Members, r.Contacts = 0, nil, rivals(r, o)
		return rejoin(r, o, aside)
	case c.Force && o.Cloned != nil:
		r.NodeID, r.MemberID = cluster.NodeID(o.Spare.String()), 0 // Both are the original's.
		return rejoin(r, o, aside)
	case r.Phase == cluster.PhaseFounding || r.Phase.IsMember() && len(Known(r, o).Voters().Without(r.MemberID)) == 0 && !o.Peers.QuorumSeen(r.ClusterID):
		return refuse(problem.New(problem.BadRequest, "this node is its cluster's only voter, so there is nothing to rejoin"))
	case r.Phase.IsMember() && quorum:
		r.Intent, r.Actor = IntentRejoin, c.Actor
		return save(r, "")
	case !c.Force:
		return refuse(problem.New(problem.NoQuorum, "no quorum confirms that the cluster stands without this node's data").
			Hintf("bring up the other members; `supervisor rejoin --force` sets the data aside without their word"))
	case r.Phase != cluster.PhaseDiscovering && !o.Data.Present && r.Phase != cluster.PhaseVoter && o.Etcd.State == cluster.EtcdStopped:
		return unchanged("this node has no data, and is already joining")
	}
	return rejoin(r, o, aside)
}

// rejoin starts over on an operator's word.
func rejoin(r StateFile, o Observation, aside *SetAside) Decision {
	if r.Phase == cluster.PhaseRemoved {
		r.MemberID = 0 // It is no longer listed or, on a copy, is the original's.
	}
	if r = anew(r, o, aside); o.Command != nil {
		r.Actor = o.Command.Actor
	}
	if r.Intent = ""; r.ClusterID == 0 || o.Has != Trusted {
		r.Phase, r.ClusterID, r.MemberID, r.Former = cluster.PhaseDiscovering, 0, 0, 0
		r.History = nil
		r.MustNotFound = r.MustNotFound || aside.Trust
	}
	return save(r, "joining again on an operator's command").with(done("this node sets its data aside and joins again"))
}

// foreign reports whether another cluster expects this node: it has claimed the
// node's address, has replaced the same cluster, or the join settings lead to it
// and to no member.
func foreign(r StateFile, o Observation) bool {
	if len(rivals(r, o)) > 0 || slices.ContainsFunc(o.Peers.RecentClaims, func(c wire.Claim) bool {
		return r.ClusterID != 0 && c.ClusterID != r.ClusterID && !r.History.Replaces(c.ClusterID)
	}) {
		return true
	}
	return slices.ContainsFunc(slices.Concat(o.Settings.Servers, o.Settings.InitialServers), func(url string) bool {
		s, _ := o.Peers.At(url)
		listed := r.Phase.IsMember() && slices.ContainsFunc(r.Members, func(m cluster.Member) bool { return m.SupervisorURL == url })
		return s.Fault != nil && s.Fault.Kind == wire.OtherCluster && !listed
	})
}

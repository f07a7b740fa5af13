// Package health says what is wrong, and builds the /db/info document.
//
// Problems are derived from the current facts each time, never accumulated, so
// none can outlive its cause. The Board only adds when each began, and logs it
// when it appears, changes and clears.
package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Facts are what problems are derived from.
type Facts struct {
	Self  wire.LocalNode
	Etcd  cluster.EtcdStatus
	Peers wire.PeerView
	// Machine is what is wrong with the data directory or the address, if anything.
	Machine *problem.Problem
	// ClientPort is why etcd turns clients away, if it does.
	ClientPort *problem.Problem
	Expected   Expectations
	// Misdirected is a URL that is meant for this node and misses it, if there is one.
	Misdirected *problem.Problem
	// Chores are the problems of background work.
	Chores []problem.Problem
}

// ReadFailed returns the facts after a call that needed quorum has just failed.
func (f Facts) ReadFailed(err error) Facts {
	f.Etcd.Quorum, f.Etcd.QuorumError = false, cmp.Or(f.Etcd.QuorumError, err.Error())
	return f
}

// LossUnexplained reports whether a running voter lacks quorum although, by all
// that is known, enough voters are there.
func (f Facts) LossUnexplained() bool {
	voters := f.Self.Members.Voters()
	running := f.Etcd.State == cluster.EtcdRunning && f.Etcd.Ready
	return running && !f.Etcd.Quorum && len(voters.Where(f.reachable)) >= cluster.Quorum(len(voters))
}

// Serving reports whether the node is a voter with quorum that lets clients in.
func (f Facts) Serving() bool { return f.hasQuorum() && f.ClientPort == nil }

// hasQuorum reports whether the node is a voter with quorum.
func (f Facts) hasQuorum() bool {
	self, listed := f.Etcd.Members.Find(f.Self.MemberID)
	return f.Machine == nil && f.Self.Phase == cluster.PhaseVoter && f.Etcd.Serving() && listed && !self.Learner
}

// Problems returns all current problems. If the node is not serving, the first
// says why.
func Problems(f Facts) []problem.Problem {
	problems := []problem.Problem{}
	add := func(p *problem.Problem) {
		if p != nil && !slices.ContainsFunc(problems, func(q problem.Problem) bool { return q.Reason == p.Reason && q.Subject() == p.Subject() }) {
			problems = append(problems, *p)
		}
	}
	if f.hasQuorum() {
		add(f.ClientPort)
	} else {
		add(WhyNotServing(f))
	}
	add(f.Self.Problem)
	add(f.Self.Pending)
	for _, p := range slices.Concat(mismatches(f), untold(f), unasked(f), storeProblems(f)) {
		add(p)
	}
	for _, p := range f.Chores {
		add(&p)
	}
	if f.hasQuorum() {
		for _, m := range f.Self.Members {
			if fault, _ := f.fault(m); fault != nil {
				p := problem.New(problem.MemberUnreachable, "%s", fault.Message).Because(fault.Cause).
					Hintf("start %s, or ask it with `supervisor status`; if it is gone for good, run `supervisor member remove %s`", m.Name, m.Name)
				p.Member = m.Name
				add(p)
			}
		}
	}
	for _, p := range settingsProblems(f) {
		add(p)
	}
	return withMisdirection(problems, f)
}

// WhyNotServing says why the node is not a voter with quorum, or cannot reach the
// leader.
func WhyNotServing(f Facts) *problem.Problem {
	exit := f.Etcd.Exit
	full := slices.IndexFunc(f.Chores, func(p problem.Problem) bool { return p.Reason == problem.DiskFull })
	switch {
	case f.Machine != nil:
		return f.Machine
	case f.Self.Problem != nil:
		return f.Self.Problem
	case full >= 0 && f.Self.Phase == cluster.PhaseLearner:
		return &f.Chores[full]
	case exit != nil && !f.Etcd.Ready && (f.Etcd.State != cluster.EtcdRunning || exit.Streak > 1 && exit.Kind != cluster.ExitEnvironment):
		return exited(exit)
	case f.Etcd.State == cluster.EtcdSilent:
		return problem.New(problem.EtcdFailed, "etcd has stopped answering the supervisor").
			Hintf("it is killed and restarted once hang-timeout has passed")
	case f.Etcd.Defragmenting:
		return problem.New(problem.EtcdStarting, "etcd is being defragmented, and its clients wait until that is done")
	case f.Self.Phase == cluster.PhaseStarting || f.Self.Phase == cluster.PhaseDiscovering:
		return problem.New(problem.WaitingForServers, "looking for a cluster")
	case f.Self.Phase == cluster.PhaseJoining:
		return problem.New(problem.CatchingUp, "asking to be admitted")
	case f.Self.Phase == cluster.PhaseFounding || f.Etcd.State != cluster.EtcdRunning:
		return problem.New(problem.EtcdStarting, "etcd is starting").Hintf("a large database or log takes a while to load")
	case f.Etcd.Quorum && f.Self.Phase == cluster.PhaseLearner:
		return catchingUp()
	}
	return noQuorum(f)
}

func catchingUp() *problem.Problem {
	return problem.New(problem.CatchingUp, "this node is a learner, and is copying the cluster's data").
		Hintf("it is promoted as soon as it has caught up")
}

func noQuorum(f Facts) *problem.Problem {
	voters := f.Self.Members.Voters()
	var names, faults, causes []string
	for _, m := range voters {
		if fault, counts := f.fault(m); !counts {
			names, faults = append(names, m.Name), append(faults, fault.Message)
			if fault.Cause != "" {
				causes = append(causes, fault.Cause)
			}
		}
	}
	live, needed := len(voters)-len(names), cluster.Quorum(len(voters))
	cause := cmp.Or(strings.Join(causes, "; "), f.Etcd.QuorumError)
	switch {
	case live < needed && len(voters) > 0:
		return problem.New(problem.NoQuorum, "%d of %d voters reachable, %d needed; %s", live, len(voters), needed, strings.Join(faults, "; ")).
			Because(cause).Hintf("start %s, or fix the network to %s; this node then carries on. If a majority is gone for good, run `supervisor force-quorum` here",
			strings.Join(names, " or "), them(names))
	case f.Self.Phase == cluster.PhaseLearner && f.Peers.QuorumSeen(f.Self.ClusterID):
		return catchingUp().Because(cause)
	case !f.Etcd.Ready && f.Peers.QuorumSeen(f.Self.ClusterID):
		return problem.New(problem.EtcdStarting, "etcd runs and the other members have quorum, but it is not ready").Because(cause).
			Hintf("it may be catching up; its data is left alone, as it may hold the only copy of a write. If this lasts, `supervisor rejoin --force` sets it aside")
	case !f.Etcd.Ready:
		return problem.New(problem.EtcdStarting, "etcd has started and waits for an election").Because(cause)
	}
	return problem.New(problem.NoQuorum, "%s", strings.Join(append(
		[]string{fmt.Sprintf("%d of %d voters reachable, but no quorum confirms a read", live, len(voters))}, faults...), "; ")).Because(cause).
		Hintf("an election takes a second or two; if this lasts, look for a slow disk or a one-way firewall on the peer port")
}

func them(names []string) string {
	if len(names) == 1 {
		return "it"
	}
	return "them"
}

// fault says what is wrong with a member, as seen from here, and whether it can
// vote all the same.
func (f Facts) fault(m cluster.Member) (fault *problem.Problem, counts bool) {
	if m.ID == f.Self.MemberID {
		return nil, true
	}
	at := func(url, what, cause string) *problem.Problem {
		return problem.New(problem.MemberUnreachable, "%s (%s): %s", m.Name, cluster.HostPort(url), what).Because(cause)
	}
	s, tried := f.Peers.At(m.SupervisorURL)
	connected := slices.Contains(f.Etcd.Connected, m.ID)
	switch {
	case s.PeerFault != nil:
		return at(m.PeerURL, s.PeerFault.Message, s.PeerFault.Cause), false
	case s.Fault != nil:
		return at(m.SupervisorURL, s.Fault.Message, s.Fault.Cause), connected
	case !tried && connected:
		return nil, true
	case !tried:
		return at(m.PeerURL, "not connected", ""), false
	case !s.Node.SpeaksFor(f.Self.ClusterID, m.ID):
		return at(m.SupervisorURL, "the node there is not this member", "it is "+s.Node.Name+", in phase "+string(s.Node.Phase)), false
	case s.Node.Etcd.State != cluster.EtcdRunning && !m.Learner:
		return at(m.PeerURL, "its etcd is "+string(s.Node.Etcd.State), ""), false
	case s.Node.Etcd.Defragmenting && !s.Node.Etcd.Quorum:
		return at(m.PeerURL, "its etcd is being defragmented", ""), false
	case f.Etcd.Quorum && s.Node.Etcd.RefusesClients:
		return at(s.Node.ClientURL, "its etcd turns clients away", ""), s.Node.Etcd.Serving()
	case f.Etcd.Quorum && !s.Node.Etcd.Serving() && !m.Learner:
		return at(m.PeerURL, "its etcd runs but has not caught up with the leader", ""), false
	}
	return nil, true
}

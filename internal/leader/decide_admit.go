package leader

import (
	"fmt"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// admit adds a learner, after clearing away the entries that it replaces.
func admit(req wire.Request, o Observation) Decision {
	from := req.From
	entry, listed := o.View.Members.Find(from.MemberID)
	// An entry gets its client URL when its etcd first runs.
	if listed && entry.Learner && entry.ClientURL == "" && entry.PeerURL == from.PeerURL {
		return answer(wire.OutcomeListed, entry, o)
	}
	if !listed && o.View.Spent {
		return gone(from.Member(), o)
	}
	// The node was removed while it was between two member IDs.
	if !listed && req.Actor == "" && !o.View.Members.Has(req.Former) && o.departure(req.Former) == cluster.DepartureRemoved {
		return answer(wire.OutcomeRemoved, from.Member(), o)
	}
	if p := versionSkew(from, o.Self); p != nil {
		return refuse(p)
	}
	if o.Survey == nil {
		return survey()
	}
	replaced, p := conflicts(req, o)
	if p == nil {
		p = checkNetwork(from, o)
	}
	if p != nil {
		return refuse(p)
	}
	if len(replaced) > 0 {
		return evict(replaced[0], "its node has come back without its data", o)
	}
	if learners := o.View.Members.Where(func(m cluster.Member) bool { return m.Learner }); len(learners) >= cluster.MaxLearners {
		if i := slices.IndexFunc(learners, func(m cluster.Member) bool { return !o.answers(m) }); i >= 0 {
			return evict(learners[i], "it is silent, and another node needs its place", o)
		}
		return refuse(problem.New(problem.CatchingUp, "%d learners are catching up, which is the most at a time", len(learners)))
	}
	return change(cluster.ChangeAdd, from.Member(), "it asked to join")
}

// conflicts returns the entries that the newcomer replaces, or why it may not.
func conflicts(req wire.Request, o Observation) (replaced cluster.Members, refusal *problem.Problem) {
	from := req.From
	for _, m := range o.View.Members {
		s, replied := o.reply(m)
		replied = replied && s.Node.Instance != from.Instance
		own := m.ID == from.MemberID || m.ID == req.Former || m.NodeID == from.NodeID
		sameAddress := m.PeerURL == from.PeerURL || m.SupervisorURL == from.SupervisorURL
		// Raft's word is up to a second old, and a node that is wiped in place is quicker.
		inPlace := m.PeerURL == from.PeerURL && (own || m.Name == from.Name)
		// A joiner that is now elsewhere has no data, and no way to move its entry.
		vacated := s.Node.Phase == cluster.PhaseJoining && s.Node.PeerURL != from.PeerURL && s.Node.SupervisorURL != from.SupervisorURL
		switch {
		case own && replied:
			return nil, wire.CloneProblem(s.Node)
		case sameAddress && replied && !vacated:
			return nil, addressConflict(from, m)
		case (own || sameAddress) && !inPlace && slices.Contains(o.View.Active, m.ID):
			return nil, stillOnRaft(m)
		case own || sameAddress:
			replaced = append(replaced, m)
		case m.Name == from.Name && !o.forfeitsName(m):
			return nil, nameConflict(m, o)
		}
	}
	return replaced, nil
}

// checkNetwork makes sure that the newcomer is really at the addresses that it
// gave, and that raft will flow both ways between it and each live voter.
func checkNetwork(from wire.NodeStatus, o Observation) *problem.Problem {
	s := o.Survey.Newcomer
	elsewhere := &wire.Fault{Kind: wire.NoAnswer, Message: "another node answers there"}
	switch {
	case s.Fault != nil:
		return unreachable(o.Self.Name, from.Name, from.SupervisorURL, s.Fault)
	case s.Node.Instance != from.Instance:
		return unreachable(o.Self.Name, from.Name, from.SupervisorURL, elsewhere)
	case s.Node.MemberID != from.MemberID || s.Node.Phase != cluster.PhaseJoining:
		return problem.New(problem.BadRequest, "%s has moved on since it sent this request", from.Name)
	}
	if p := problem.OfClockSkew(from.Name, "the leader "+o.Self.Name, s.Skew); p != nil {
		return p
	}
	for _, m := range o.View.Members.Voters().Where(o.confirmed) {
		switch in := o.Survey.Members[m.ID].Dialled[from.PeerURL]; {
		case in.Fault() != nil:
			return unreachable(m.Name, from.Name, from.PeerURL, in.Fault())
		case in.Instance != from.Instance:
			return unreachable(m.Name, from.Name, from.PeerURL, elsewhere)
		}
		if out := s.Dialled[m.PeerURL]; out.Fault() != nil {
			return unreachable(from.Name, m.Name, m.PeerURL, out.Fault())
		}
	}
	if self, _ := o.View.Members.Find(o.View.MemberID); !o.confirmed(self) {
		return problem.New(problem.EtcdStarting, "the leader's etcd is not serving yet")
	}
	return nil
}

// versionSkew applies etcd's rule: a newcomer runs the cluster's minor version,
// or the next.
func versionSkew(from, leader wire.NodeStatus) *problem.Problem {
	minor := func(version string) int {
		var major, minor int
		_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor)
		return 1000*major + minor
	}
	a, b := from.Versions, leader.Versions
	if ahead := minor(a.Etcd) - minor(b.Etcd); a.Protocol == b.Protocol && (ahead == 0 || ahead == 1) {
		return nil
	}
	return problem.New(problem.VersionSkew, "%s runs %s (etcd %s, protocol %d), and the leader %s runs %s (etcd %s, protocol %d)",
		from.Name, a.Supervisor, a.Etcd, a.Protocol, leader.Name, b.Supervisor, b.Etcd, b.Protocol).
		Hintf("install the cluster's release on %s", from.Name)
}

package recovery

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// unreached are the other members whose supervisors did not answer the survey.
func (s Situation) unreached() cluster.Members {
	fellows := s.fellows()
	return s.Self.Members.Without(s.Self.MemberID).Where(func(m cluster.Member) bool {
		// This node's list may be old. A member that has joined again since has another ID.
		return !slices.ContainsFunc(fellows, func(o wire.RecoveryStatus) bool {
			return o.Node.MemberID == m.ID || m.SupervisorURL != "" && o.Node.SupervisorURL == m.SupervisorURL
		})
	})
}

// describe lists members by name, each with why it did not answer.
func (s Situation) describe(members cluster.Members) string {
	var names []string
	for _, m := range members {
		why := "it is not there"
		for _, o := range s.Others {
			if o.URL == m.SupervisorURL && o.Fault != nil {
				why = cluster.HostPort(o.URL) + ": " + o.Fault.Message
			}
		}
		names = append(names, m.Name+" ("+why+")")
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

// cannotTell refuses a recovery beside members that are alive and would not hear of
// it. News of a recovery travels between supervisors only. Their etcds would go on
// as the old cluster, with the same CAs, and clients would write to both.
func (s Situation) cannotTell() *problem.Problem {
	// A member that calls this node gets the news with the next reply.
	silent := s.unreached().Where(func(m cluster.Member) bool {
		return !slices.Contains(s.Calling, m.ID)
	})
	alive := silent.Where(func(m cluster.Member) bool { return slices.Contains(s.OnPeerPort, m.ID) })
	evidence := "etcd answers on the peer port there"
	if len(alive) == 0 && s.quorumNeedsOneOf(silent) {
		alive = silent.Voters()
		evidence = "the cluster has a quorum, which the other voters could not make"
	}
	if len(alive) == 0 {
		return nil
	}
	return problem.New(problem.MemberUnreachable,
		"members are alive that could not be told of the recovery, and would go on serving the old cluster: %s", s.describe(alive)).
		Because(evidence).
		Hintf("open the supervisor's port to them, or stop their service; then run the command again")
}

// quorumNeedsOneOf reports whether the cluster has a quorum that it could not have
// without one of these members.
func (s Situation) quorumNeedsOneOf(members cluster.Members) bool {
	hasQuorum := s.Self.Etcd.Quorum || slices.ContainsFunc(s.fellows(), func(o wire.RecoveryStatus) bool {
		return o.Node.Etcd.Quorum
	})
	voters := len(s.Self.Members.Voters())
	return hasQuorum && voters-len(members.Voters()) < cluster.Quorum(voters)
}

// missing says what becomes of the members that did not answer, if the cluster has
// stopped.
func (s Situation) missing() []string {
	unreached := s.unreached()
	if len(unreached) == 0 {
		return nil
	}
	return []string{
		"No answer from " + s.describe(unreached) + ". Writes that only they have are lost.",
		"One that returns with no such write joins by itself. Otherwise it keeps its data, stops serving and reports Superseded.",
	}
}

// following says what becomes of the other members, if the cluster is running.
func (s Situation) following() string {
	unreached := s.unreached()
	if len(unreached) == 0 {
		return "The other members set their data aside and join by themselves."
	}
	return fmt.Sprintf("No answer from %s. They stay in the old cluster until they can be told. "+
		"Each member that is told sets its data aside and joins by itself.", s.describe(unreached))
}

// silentServers names those that a node without a cluster has asked in vain.
func (s Situation) silentServers() []string {
	var silent []string
	for _, o := range s.Others {
		// That reason is from a node that has answered, and has no cluster.
		if o.Fault != nil && o.Fault.Kind != wire.NotJoined {
			silent = append(silent, cluster.HostPort(o.URL)+" ("+o.Fault.Message+")")
		}
	}
	if len(silent) == 0 || s.Self.ClusterID != 0 {
		return nil
	}
	return []string{"No answer from " + strings.Join(silent, ", ") + ". If a cluster still runs there, it is not told, and there will be two."}
}

// cannotAsk refuses a restore on a node without a cluster, if one runs where this
// node cannot ask. The operator takes that cluster for lost, and it is not.
func (s Situation) cannotAsk() *problem.Problem {
	if len(s.SignsOfLife) == 0 {
		return nil
	}
	return problem.New(problem.MemberUnreachable,
		"a cluster is alive that could not be told of the recovery, and would go on beside the new one: %s", strings.Join(s.SignsOfLife, ", ")).
		Because("it lists this node's address, or its etcd answers on the peer port").
		Hintf("open the supervisor's port to those nodes, and this one joins them; or stop their service, and run the command again. " +
			"For a drill, use a machine whose settings name no server")
}

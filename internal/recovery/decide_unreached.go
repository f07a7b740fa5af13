package recovery

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// unreached are the other members whose supervisors did not answer.
func (s Situation) unreached() cluster.Members {
	answering := s.answeringMembers()
	return s.Self.Members.Without(s.Self.MemberID).Where(func(member cluster.Member) bool {
		return !slices.ContainsFunc(answering, func(other wire.RecoveryStatus) bool {
			// This node's list may be old. A member that has joined again since has another ID.
			sameURL := member.SupervisorURL != "" && other.Node.SupervisorURL == member.SupervisorURL
			return other.Node.MemberID == member.ID || sameURL
		})
	})
}

// listWithFaults lists members by name, each with why it did not answer.
func (s Situation) listWithFaults(members cluster.Members) string {
	var entries []string
	for _, member := range members {
		why := "it is not there"
		for _, other := range s.Others {
			if other.URL == member.SupervisorURL && other.Fault != nil {
				why = cluster.HostPort(other.URL) + ": " + other.Fault.Message
			}
		}
		entries = append(entries, member.Name+" ("+why+")")
	}
	slices.Sort(entries)
	return strings.Join(entries, ", ")
}

// refuseBesideUnreachedMembers refuses a recovery beside members that are alive and would
// not hear of it. The news travels between supervisors only. Their etcds would go on as the
// old cluster, with the same CAs, and clients would write to both.
func (s Situation) refuseBesideUnreachedMembers() *problem.Problem {
	// A member that calls this node gets the news with the next reply.
	silent := s.unreached().Where(func(member cluster.Member) bool {
		return !slices.Contains(s.Calling, member.ID)
	})
	alive := silent.Where(func(member cluster.Member) bool {
		return slices.Contains(s.OnPeerPort, member.ID)
	})
	evidence := "etcd answers on the peer port there"
	if len(alive) == 0 && s.quorumNeedsOneOf(silent) {
		alive = silent.Voters()
		evidence = "the cluster has a quorum, and the other voters alone are too few for that"
	}
	if len(alive) == 0 {
		return nil
	}
	return problem.New(problem.MemberUnreachable,
		"members are alive that could not be told of the recovery, and would go on serving the old cluster: %s",
		s.listWithFaults(alive)).
		Because(evidence).
		Hintf("open the supervisor's port to them, or stop their service; then run the command again")
}

// quorumNeedsOneOf reports whether the cluster has a quorum that it could not have
// without one of these members.
func (s Situation) quorumNeedsOneOf(members cluster.Members) bool {
	reportsQuorum := func(other wire.RecoveryStatus) bool { return other.Node.Etcd.Quorum }
	hasQuorum := s.Self.Etcd.Quorum || slices.ContainsFunc(s.answeringMembers(), reportsQuorum)
	voters := len(s.Self.Members.Voters())
	otherVoters := voters - len(members.Voters())
	return hasQuorum && otherVoters < cluster.Quorum(voters)
}

// refuseBesideUnreachedCluster refuses a restore on a node without a cluster, if one runs
// where this node cannot ask. The operator believes that cluster to be lost, and it is not.
func (s Situation) refuseBesideUnreachedCluster() *problem.Problem {
	if len(s.SignsOfLife) == 0 {
		return nil
	}
	return problem.New(problem.MemberUnreachable,
		"a cluster is alive that could not be told of the recovery, and would go on beside the new one: %s",
		strings.Join(s.SignsOfLife, ", ")).
		Because("it lists this node's address, or its etcd answers on the peer port").
		Hintf("open the supervisor's port to those nodes, and this one joins them; " +
			"or stop their service, and run the command again. For a drill, use a machine whose settings name no server")
}

// notesOnSilentMembers say what becomes of the members that did not answer, if the cluster
// has stopped.
func (s Situation) notesOnSilentMembers() []string {
	unreached := s.unreached()
	if len(unreached) == 0 {
		return nil
	}
	return []string{
		"No answer from " + s.listWithFaults(unreached) + ". Writes that only they have are lost.",
		"A member that returns without such writes joins by itself. " +
			"Otherwise it keeps its data, stops serving and reports Superseded.",
	}
}

// noteOnRunningMembers says what becomes of the other members, if the cluster is running.
func (s Situation) noteOnRunningMembers() string {
	unreached := s.unreached()
	if len(unreached) == 0 {
		return "The other members set their data aside and join by themselves."
	}
	return fmt.Sprintf("No answer from %s. They stay in the old cluster until they can be told. "+
		"Each member that is told sets its data aside and joins by itself.", s.listWithFaults(unreached))
}

// notesOnSilentServers name the servers that did not answer a node without a cluster.
func (s Situation) notesOnSilentServers() []string {
	if s.Self.ClusterID != 0 {
		return nil
	}
	var silent []string
	for _, other := range s.Others {
		// NotJoined comes from a node that has answered, and has no cluster.
		if other.Fault != nil && other.Fault.Kind != wire.NotJoined {
			silent = append(silent, cluster.HostPort(other.URL)+" ("+other.Fault.Message+")")
		}
	}
	if len(silent) == 0 {
		return nil
	}
	return []string{
		"No answer from " + strings.Join(silent, ", ") +
			". If a cluster still runs there, it is not told, and there will be two clusters.",
	}
}

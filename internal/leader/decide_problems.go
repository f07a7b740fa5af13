package leader

import (
	"fmt"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// This file words the problems that several decisions share.

func unreachable(from, to, url string, fault *wire.Fault) *problem.Problem {
	reason := problem.PeerUnreachable
	if fault.Kind == wire.ClocksDiffer {
		reason = problem.ClockSkew
	}
	address := cluster.HostPort(url)
	return problem.New(reason, "%s cannot reach %s at %s: %s", from, to, address, fault.Message).
		Because(fault.Cause).
		Hintf("let %s connect to %s, and check the advertise-address and bind-address of %s", from, address, to)
}

func addressConflict(sender wire.NodeStatus, holder cluster.Member) *problem.Problem {
	return problem.New(problem.NameConflict, "the address %s or %s belongs to member %s, which is running",
		cluster.HostPort(sender.PeerURL), cluster.HostPort(sender.SupervisorURL), holder.Name).
		Hintf("give this node its own node-ip, advertise-address or ports")
}

func nameConflict(holder cluster.Member, o Observation) *problem.Problem {
	hint := fmt.Sprintf("set another node-name, or run `supervisor member remove %s` on a member", holder.Name)
	if after := o.Policy.EvictVoterAfter; after > 0 {
		hint += fmt.Sprintf("; once that member has been silent for %s, this node replaces it", after)
	}
	return problem.New(problem.NameConflict, "the name %s belongs to the member at %s",
		holder.Name, cluster.HostPort(holder.PeerURL)).
		Hintf("%s", hint)
}

func stillOnRaft(member cluster.Member) *problem.Problem {
	return problem.New(problem.CatchingUp, "member %s still answers on raft; waiting for it to fall silent", member.Name).
		Hintf("if this lasts, another copy of this node is running")
}

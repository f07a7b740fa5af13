package recovery

import (
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// clusterExists reports whether --if-empty has nothing to do, with the evidence for the
// operator. A cluster on the other nodes counts too, because a bootstrap script also runs
// on a machine that was reinstalled.
func (s Situation) clusterExists() (evidence string, exists bool) {
	switch {
	case s.Self.ClusterID != 0:
		return "this node has cluster " + s.Self.ClusterID.String(), true
	case s.HasData || s.Self.Phase == cluster.PhaseRemoved:
		return "this node has had a cluster", true
	case len(s.SignsOfLife) > 0:
		return "a cluster runs at " + s.SignsOfLife[0], true
	}
	for _, other := range s.Others {
		if other.Node.ClusterID != 0 || other.Recovering || isOfForeignCluster(other.Fault) {
			return "a cluster runs at " + other.URL, true
		}
	}
	return "", false
}

// isOfForeignCluster reports whether a call failed because the node has a cluster that this
// one cannot talk to.
func isOfForeignCluster(fault *wire.Fault) bool {
	return fault != nil && (fault.Kind == wire.OtherCA || fault.Kind == wire.OtherCluster)
}

// refuseUnlessFounder refuses --if-empty on all but the one node that would found a
// cluster. Nobody is asked to confirm such a restore, and the same script may be running on
// the other nodes at this moment. Each of them would make a cluster of its own.
func (s Situation) refuseUnlessFounder() *problem.Problem {
	const hint = "restore on %s, and only start this node; or run it here once, without --if-empty"
	if len(s.Servers) > 0 {
		return problem.New(problem.BadRequest,
			"nothing was restored, since this node is set only to join a cluster, and none answers").
			Hintf(hint, "the node that founds it")
	}
	if len(s.InitialServers) == 0 {
		return nil
	}
	founder := s.InitialServers[0]
	if s.isOwnURL(founder) {
		return nil
	}
	return problem.New(problem.BadRequest,
		"nothing was restored, since --if-empty restores only on the lowest of initial-servers").
		Hintf(hint, cluster.HostPort(founder))
}

// isOwnURL also knows a URL that uses another name for this node, because a call to it has
// reached this node.
func (s Situation) isOwnURL(url string) bool {
	reachedSelf := func(other wire.RecoveryStatus) bool { return other.Self && other.URL == url }
	return url == s.Self.SupervisorURL || slices.ContainsFunc(s.Others, reachedSelf)
}

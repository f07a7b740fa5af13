package recovery

import (
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// existing says what cluster there is already, if any. One on the other nodes counts
// too: a bootstrap script also runs on a machine that was reinstalled.
func (s Situation) existing() string {
	switch {
	case s.Self.ClusterID != 0:
		return "this node has cluster " + s.Self.ClusterID.String()
	case s.HasData || s.Self.Phase == cluster.PhaseRemoved:
		return "this node has had a cluster"
	case len(s.SignsOfLife) > 0:
		return "a cluster runs at " + s.SignsOfLife[0]
	}
	for _, o := range s.Others {
		otherCAs := o.Fault != nil && (o.Fault.Kind == wire.OtherCA || o.Fault.Kind == wire.OtherCluster)
		if o.Node.ClusterID != 0 || o.Recovering || otherCAs {
			return "a cluster runs at " + o.URL
		}
	}
	return ""
}

// notChosen refuses a restore that nobody is asked about, unless this is the one node
// that would found a cluster. The same script may be running on the others at this
// moment, and each would make a cluster of its own.
func (s Situation) notChosen() *problem.Problem {
	const hint = "restore on %s, and only start this node; or run it here once, without --if-empty"
	if len(s.Servers) > 0 {
		return problem.New(problem.BadRequest, "nothing was restored, since this node is set only to join a cluster, and none answers").
			Hintf(hint, "the node that founds it")
	}
	if len(s.InitialServers) == 0 {
		return nil
	}
	first := s.InitialServers[0]
	reachedItself := func(o wire.RecoveryStatus) bool { return o.Self && o.URL == first }
	if first == s.Self.SupervisorURL || slices.ContainsFunc(s.Others, reachedItself) {
		return nil
	}
	return problem.New(problem.BadRequest, "nothing was restored, since --if-empty leaves that to the lowest of initial-servers").
		Hintf(hint, cluster.HostPort(first))
}

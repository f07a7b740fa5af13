package health

import "github.com/etcdsupervisor/etcd-supervisor/internal/cluster"

// exited explains why etcd ended.
func exited(exit *cluster.Exit) *cluster.Problem {
	switch exit.Kind {
	case cluster.ExitDiskFull:
		return cluster.DiskFullProblem(exit.Cause)
	case cluster.ExitPortInUse:
		return cluster.Problemf(cluster.PortInUse, "another program listens on one of etcd's ports").Because(exit.Cause).
			Hintf("stop it (`ss -ltnp` shows which), or set another client-port or peer-port")
	case cluster.ExitExpelled:
		return cluster.Problemf(cluster.NoQuorum, "a member has told etcd that this node is removed, and no quorum has confirmed it").Because(exit.Cause).
			Hintf("bring up the other members; nothing is touched until they answer")
	}
	return cluster.Problemf(cluster.EtcdFailed, "etcd stopped and is being restarted").Because(exit.Cause).
		Hintf("if this goes on, the cause says why; log-level debug shows etcd's whole log")
}

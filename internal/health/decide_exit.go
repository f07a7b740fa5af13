package health

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// explainExit says why etcd has ended.
func explainExit(exit *cluster.Exit) *problem.Problem {
	switch exit.Kind {
	case cluster.ExitDiskFull:
		return problem.OfFullDisk(exit.Cause)
	case cluster.ExitLocked:
		return problem.OfLockedFiles(exit.Cause)
	case cluster.ExitPortInUse:
		return problem.New(problem.PortInUse, "another program listens on one of etcd's ports").
			Because(exit.Cause).
			Hintf("find that program with `ss -ltnp` and stop it, or set another client-port or peer-port")
	case cluster.ExitExpelled:
		return problem.New(problem.NoQuorum,
			"a member has told etcd that this node is removed, and no quorum has confirmed it").
			Because(exit.Cause).
			Hintf("start the other members. This node's data is not touched until they answer")
	}
	// etcd's files are checked only after several crashes in a row.
	if exit.Files != nil {
		return explainRepeatedCrashes(exit).Because(exit.Evidence())
	}
	return problem.New(problem.EtcdFailed, "etcd stopped and is being restarted").
		Because(exit.Cause).
		Hintf("if this happens again, read the cause. To see etcd's whole log, set `log-level: debug` and restart")
}

// explainRepeatedCrashes says what the check of etcd's files has found.
func explainRepeatedCrashes(exit *cluster.Exit) *problem.Problem {
	const meanwhile = "The data is not touched, and etcd is started again every few seconds. "
	switch exit.Files.Verdict {
	case cluster.FilesDamaged:
		// On a member the join loop reports this instead, since it knows what happens next.
		return problem.New(problem.DataDamaged, "etcd keeps stopping, and a check has found damage in its files").
			Hintf("check the disk that holds the data directory")
	case cluster.FilesSound:
		return problem.New(problem.EtcdFailed, "etcd keeps stopping, and a check has found no damage in its files").
			Hintf("read the cause, which is etcd's own message. " +
				"Run `supervisor config check`, and look for what has changed on this machine. " + meanwhile +
				"If nothing helps and the other members have quorum, run `supervisor rejoin --force` to copy their data")
	default:
		return problem.New(problem.EtcdFailed, "etcd keeps stopping, and its files could not be checked").
			Hintf("fix what the cause names. " + meanwhile +
				"If the files stay unreadable and the other members have quorum, run `supervisor rejoin --force` " +
				"to set the files aside and copy the data from those members")
	}
}

package health

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// exited explains why etcd ended.
func exited(exit *cluster.Exit) *problem.Problem {
	switch exit.Kind {
	case cluster.ExitDiskFull:
		return problem.OfFullDisk(exit.Cause)
	case cluster.ExitPortInUse:
		return problem.New(problem.PortInUse, "another program listens on one of etcd's ports").Because(exit.Cause).
			Hintf("stop it (`ss -ltnp` shows which), or set another client-port or peer-port")
	case cluster.ExitLocked:
		return problem.OfLockedFiles(exit.Cause)
	case cluster.ExitExpelled:
		return problem.New(problem.NoQuorum, "a member has told etcd that this node is removed, and no quorum has confirmed it").Because(exit.Cause).
			Hintf("bring up the other members; nothing is touched until they answer")
	}
	if exit.Files != nil {
		return keepsCrashing(exit).Because(exit.Evidence())
	}
	return problem.New(problem.EtcdFailed, "etcd stopped and is being restarted").Because(exit.Cause).
		Hintf("if this goes on, the cause says why; log-level debug shows etcd's whole log")
}

// keepsCrashing explains crashes after which etcd's files were examined.
func keepsCrashing(exit *cluster.Exit) *problem.Problem {
	switch exit.Files.Verdict {
	case cluster.FilesDamaged:
		// A member's join loop says more, since it knows what happens next.
		return problem.New(problem.DataDamaged, "etcd keeps stopping, and a check has found damage in its files").
			Hintf("check the disk")
	case cluster.FilesSound:
		return problem.New(problem.EtcdFailed, "etcd keeps stopping, and a check has found no damage in its files").
			Hintf("the cause has etcd's own words. Run `supervisor config check`, and look at what has changed on this " +
				"machine. The data is left alone, and etcd is started again every few seconds. " +
				"If nothing helps and the others have quorum, `supervisor rejoin --force` copies their data")
	}
	return problem.New(problem.EtcdFailed, "etcd keeps stopping, and its files could not be checked").
		Hintf("fix what the cause names. The data is left alone, and etcd is started again every few seconds. " +
			"If the files stay unreadable and the other members have quorum, `supervisor rejoin --force` sets " +
			"them aside and copies the data from those members")
}

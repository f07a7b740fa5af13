package datadir

import (
	"errors"
	"syscall"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// Explain turns the error of a disk operation into a problem.
func Explain(doing string, err error) *cluster.Problem {
	if p, ok := errors.AsType[*cluster.Problem](err); ok {
		return p
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return cluster.DiskFullProblem(Readable(err.Error()))
	}
	root := err
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		root = errno // The full text has the random name of a temporary file.
	}
	return cluster.Problemf(cluster.EtcdFailed, "cannot %s: %s", doing, Readable(root.Error())).Because(Readable(err.Error())).
		Hintf("check that the data directory is writable and belongs to the daemon's user; the node keeps trying")
}

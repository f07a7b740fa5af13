package datadir

import (
	"errors"
	"syscall"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Explain turns the error of a disk operation into a problem.
func Explain(doing string, err error) *problem.Problem {
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		return p
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return problem.OfFullDisk(Readable(err.Error()))
	}
	root := err
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		root = errno // The full text has the random name of a temporary file.
	}
	return problem.New(problem.EtcdFailed, "cannot %s: %s", doing, Readable(root.Error())).Because(Readable(err.Error())).
		Hintf("check that the data directory is writable and belongs to the daemon's user; the node keeps trying")
}

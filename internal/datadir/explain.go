package datadir

import (
	"errors"
	"syscall"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Explain turns the error of a disk operation into a problem for the operator. doing
// completes the sentence "cannot ...". An error that is a problem already stays as it is.
func Explain(doing string, err error) *problem.Problem {
	if explained, ok := errors.AsType[*problem.Problem](err); ok {
		return explained
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return problem.OfFullDisk(Readable(err.Error()))
	}
	// The full text may have the random name of a temporary file. The message leaves that
	// out, so that it stays the same from one attempt to the next.
	brief := err
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		brief = errno
	}
	return problem.New(problem.EtcdFailed, "cannot %s: %s", doing, Readable(brief.Error())).
		Because(Readable(err.Error())).
		Hintf("check that the data directory is writable and belongs to the daemon's user; the node keeps trying")
}

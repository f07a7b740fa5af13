package etcdproc

import (
	"slices"
	"strings"
	"syscall"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// etcd has no exit code or typed error for most failures. It logs a line and then panics or exits (Logger.Panic and
// Logger.Fatal all over etcdserver/ and storage/), so the cause must be read from that line. A text that is not
// recognised is safe: it counts as a crash, and a crash alone touches no data.
var (
	diskFullWords  = []string{syscall.ENOSPC.Error(), syscall.EDQUOT.Error()}
	portInUseWords = []string{syscall.EADDRINUSE.Error()}
	// This is fileutil.ErrLocked, which wal.Open returns for a segment that another process holds.
	lockedWords = []string{"file already locked"}
	// raft panics with this (raftLog.commitTo in log.go) when the leader knows that the member once stored an entry
	// that its log lacks. The files alone cannot show that, because an older copy of them is sound.
	rolledBackWords  = []string{"tocommit("}
	environmentWords = []string{
		syscall.EACCES.Error(), syscall.EPERM.Error(), syscall.EROFS.Error(), syscall.EMFILE.Error(),
		syscall.EFBIG.Error(), syscall.ENOMEM.Error(), syscall.EAGAIN.Error(),
		"out of memory", "file descriptor limit", "downgrade", "is not supported", "data inconsistency with peers",
	}
)

// classify names the failures that etcd's last words explain. What remains is ExitCrashed, which says nothing about
// the data until that has been examined.
func classify(end ending, diskFull bool) cluster.ExitKind {
	switch {
	case end.says(diskFullWords):
		return cluster.ExitDiskFull
	case end.says(portInUseWords):
		return cluster.ExitPortInUse
	case end.kind == cluster.ExitExpelled || end.kind == cluster.ExitLocked:
		return end.kind
	case end.kind == cluster.ExitCrashed:
		return classifyCrash(end, diskFull)
	}
	// This includes any kind that a child has no way to know.
	return cluster.ExitEnvironment
}

func classifyCrash(end ending, diskFull bool) cluster.ExitKind {
	switch {
	case end.says(lockedWords):
		return cluster.ExitLocked
	case end.says(rolledBackWords):
		return cluster.ExitRolledBack
	case diskFull:
		return cluster.ExitDiskFull
	case end.says(environmentWords):
		return cluster.ExitEnvironment
	}
	return cluster.ExitCrashed
}

func (e ending) says(phrases []string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(e.cause, phrase) })
}

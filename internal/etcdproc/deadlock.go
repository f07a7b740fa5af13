package etcdproc

import (
	"time"

	"github.com/prometheus/procfs"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// deadlockWatch tells a deadlocked etcd from a slow one.
//
// The child says when etcd is stalled, but not why. If the cause is a slow disk or a
// long computation, one of its threads is busy at almost every look, and a restart
// would only begin that work again. In a deadlock, all threads sleep most of the time.
type deadlockWatch struct {
	// asleep is how long etcd has been stalled while none of its threads was busy.
	asleep time.Duration
}

// busyDiscount is how many busy looks undo one idle look.
//
// A deadlocked etcd is busy now and then, with timers, connections and its log, so
// one busy look must not start the count afresh. With this discount the count grows
// only if etcd is idle at more than one look in five.
const busyDiscount = 4

// look adds what one tick has shown.
func (w *deadlockWatch) look(tick time.Duration, stalled, busy bool) {
	switch {
	case !stalled:
		w.asleep = 0
	case busy:
		w.asleep = max(0, w.asleep-tick/busyDiscount)
	default:
		w.asleep += tick
	}
}

// overdue reports whether etcd counts as deadlocked.
func (w *deadlockWatch) overdue(hangTimeout time.Duration, defragmenting bool) bool {
	if defragmenting {
		// A defragmentation sleeps until each client has read the snapshot that it asked for.
		return w.asleep >= max(hangTimeout, cluster.ChoreTimeout)
	}
	return w.asleep >= hangTimeout
}

// isBusy reports whether any thread of a process is running, is waiting for a
// processor, or is waiting for a disk. If /proc does not tell, it counts as busy.
func isBusy(pid int) bool {
	threads, err := procfs.AllThreads(pid)
	if err != nil {
		return true
	}
	for _, thread := range threads {
		stat, err := thread.Stat()
		if err != nil || stat.State == "R" || stat.State == "D" {
			return true
		}
	}
	return false
}

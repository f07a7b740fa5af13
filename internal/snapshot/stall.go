package snapshot

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// snapshot-dir is often a network share. When its server is gone, a call to it
// neither returns nor can be interrupted. So every job in the folder has its own
// goroutine, and is left behind if it stands still: the caller reports that, etcd
// gets its read transaction back, and the daemon can still stop.

const (
	// folderTimeout is how long a job in snapshot-dir may make no progress.
	folderTimeout = 30 * time.Second
	// slowestCheck is in bytes a second. The check of a database reports no progress,
	// and so gets time by its size.
	slowestCheck = 5 << 20
	// tidyTimeout is how long a cancelled job has to remove its temporary file.
	tidyTimeout = 2 * time.Second
)

// stalls counts the jobs that were left behind and have not returned yet.
type stalls struct{ count atomic.Int32 }

// job is work in the folder. It shows that it moves by calling its Report.
type job[T any] func(context.Context, Report) (T, error)

// watched runs a job, and gives up on it after it has stood still for timeout.
// While an earlier job is stuck it starts none, as each would keep a thread.
func watched[T any](ctx context.Context, s *stalls, timeout time.Duration, report Report, do job[T]) (none T, _ error) {
	if s.count.Load() > 0 {
		return none, stalled(timeout)
	}
	jobCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.NewTimer(timeout)
	defer timer.Stop()

	var size atomic.Int64
	moved := func(p api.Progress) {
		allowed := timeout
		if p.Total > 0 {
			size.Store(p.Total)
		} else {
			allowed += time.Duration(size.Load()/slowestCheck) * time.Second
		}
		if report != nil {
			report(p)
		}
		timer.Reset(allowed)
	}

	var result T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = do(jobCtx, moved)
	}()

	select {
	case <-done:
		return result, err
	case <-timer.C:
		s.leaveBehind(done)
		return none, stalled(timeout)
	case <-ctx.Done():
	}
	select {
	case <-done:
		return result, err
	case <-time.After(tidyTimeout):
		s.leaveBehind(done)
		return none, ctx.Err()
	}
}

func (s *stalls) leaveBehind(done <-chan struct{}) {
	s.count.Add(1)
	go func() {
		<-done
		s.count.Add(-1)
	}()
}

func stalled(timeout time.Duration) *problem.Problem {
	return problem.New(problem.SnapshotFailed, "the work there has stood still for over %s", timeout).
		Hintf("check the disk or the file server behind snapshot-dir; snapshots go on by themselves once it answers")
}

package snapshot

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// snapshot-dir is often a network share. When its server is gone, a system call on it neither
// returns nor can be interrupted. So every job in the folder runs in a goroutine of its own, and is
// left behind if it makes no progress. The caller can then report the failure, etcd gets its read
// transaction back, and the daemon can still stop.

const (
	// folderTimeout is how long a job in snapshot-dir may make no progress.
	folderTimeout = 30 * time.Second
	// slowestCheckRate is in bytes a second. The check of a database reports no progress, so it
	// gets as much time as the database would need at this rate.
	slowestCheckRate = 5 << 20
	// cleanUpTimeout is how long a cancelled job has to remove its temporary file.
	cleanUpTimeout = 2 * time.Second
)

// stuckJobs counts the jobs that were left behind and have not returned yet.
type stuckJobs struct {
	count atomic.Int32
}

// leaveBehind counts a job as stuck until done is closed.
func (s *stuckJobs) leaveBehind(done <-chan struct{}) {
	s.count.Add(1)
	go func() {
		<-done
		s.count.Add(-1)
	}()
}

// folderJob is work in the folder. It shows that it makes progress by calling its Report.
type folderJob[T any] func(context.Context, Report) (T, error)

// runWatched runs a job, and gives up on it when it has made no progress for timeout. While an
// earlier job is stuck it starts no new one, since each stuck job holds a thread.
func runWatched[T any](
	ctx context.Context, stuck *stuckJobs, timeout time.Duration, report Report, job folderJob[T],
) (T, error) {
	var none T
	if stuck.count.Load() > 0 {
		return none, folderStalled(timeout)
	}
	jobCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.NewTimer(timeout)
	defer timer.Stop()

	// The job's goroutine writes these two. They may be read only after done is closed.
	var result T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = job(jobCtx, resetOnProgress(timer, timeout, report))
	}()

	select {
	case <-done:
		return result, err
	case <-timer.C:
		stuck.leaveBehind(done)
		return none, folderStalled(timeout)
	case <-ctx.Done():
	}

	select {
	case <-done:
		return result, err
	case <-time.After(cleanUpTimeout):
		stuck.leaveBehind(done)
		return none, ctx.Err()
	}
}

// resetOnProgress returns a Report that passes progress on to report, and restarts the timer.
//
// A step without a total is the check of the database. It gets extra time for the size that the
// step before it has reported.
func resetOnProgress(timer *time.Timer, timeout time.Duration, report Report) Report {
	var size atomic.Int64
	return func(progress api.Progress) {
		allowed := timeout
		if progress.Total > 0 {
			size.Store(progress.Total)
		} else {
			allowed += time.Duration(size.Load()/slowestCheckRate) * time.Second
		}
		if report != nil {
			report(progress)
		}
		timer.Reset(allowed)
	}
}

func folderStalled(timeout time.Duration) *problem.Problem {
	return problem.New(problem.SnapshotFailed, "work in that folder has made no progress for more than %s", timeout).
		Hintf("check the disk or the file server that holds snapshot-dir. " +
			"Snapshots continue by themselves once it answers")
}

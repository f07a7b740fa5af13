package snapshot

import (
	"cmp"
	"context"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const (
	// roundInterval is how often the loop looks for a task that is due.
	roundInterval = time.Second
	// longestPause is about the longest that a failed task waits before it is tried again.
	longestPause = 5 * time.Minute
)

// Status says how the schedule is doing. Its times are zero while the schedule is off.
type Status struct {
	// Newest is when this node took its newest scheduled snapshot of its cluster. Before the
	// first snapshot, it is when the node became a voter.
	Newest time.Time
	// Due is when the next snapshot is due. It is in the past if that snapshot is late.
	Due time.Time
	// Problem is the most important failure among the tasks, if one is failing.
	Problem *problem.Problem
}

// Status returns what the loop has last published.
func (s *Scheduler) Status() Status {
	if status := s.status.Load(); status != nil {
		return *status
	}
	return Status{}
}

// Problems returns why the latest scheduled snapshot, upload or pruning failed, if it did.
func (s *Scheduler) Problems() []problem.Problem {
	if failure := s.Status().Problem; failure != nil {
		return []problem.Problem{*failure}
	}
	return nil
}

// loopMemory is what the loop carries from one round to the next. Only Run's goroutine uses it.
type loopMemory struct {
	state scheduleState
	// retries has the failures of each task. They are kept apart because, for example, a bucket
	// may accept uploads and forbid deletes.
	retries [pruneBucket + 1]health.Retry
}

// Run takes, uploads and prunes the scheduled snapshots until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	if s.Settings.Snapshots.Schedule == nil {
		return
	}
	ticker := time.NewTicker(roundInterval)
	defer ticker.Stop()

	var memory loopMemory
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		self := s.Self()
		if self.Phase != cluster.PhaseVoter {
			memory = loopMemory{}
			s.status.Store(nil)
			continue
		}
		// Retention sorts snapshots by the time in their names, so none is named by an unset clock.
		clockIsSet := problem.OfUnsetClock(clock.Now()) == nil
		if clockIsSet {
			s.runRound(ctx, &memory, self)
		}
	}
}

// runRound runs every task that is due, and publishes the status.
func (s *Scheduler) runRound(ctx context.Context, memory *loopMemory, self wire.LocalNode) {
	now := clock.Now()
	if memory.state.isOutdated(self.ClusterID, now) {
		// If the folder cannot be listed, the next snapshot fails too, and that is reported.
		entries, _ := s.listFolder(ctx)
		*memory = loopMemory{state: stateFromFolder(entries, self, now)}
	}

	previous := noTask
	for {
		next := decide(memory.state, s.observe(memory, self, now, previous))
		if next == noTask {
			break
		}
		if next.usesS3() {
			// S3 may take long, and what happened in the folder should show meanwhile.
			s.publish(ctx, memory)
		}
		failure := s.act(ctx, next, &memory.state, self.NodeStatus)
		memory.retries[next].Note(longestPause, failure)
		previous = next
	}
	s.publish(ctx, memory)
}

func (s *Scheduler) observe(memory *loopMemory, self wire.LocalNode, now time.Time, previous task) observation {
	settings := s.Settings.Snapshots
	paused := map[task]bool{}
	for _, each := range allTasks {
		paused[each] = memory.retries[each].Paused()
	}
	return observation{
		now:             now,
		timetable:       settings.Schedule,
		etcdServing:     self.Etcd.Serving(),
		hasBucket:       settings.S3.Bucket != "",
		bucketRetention: settings.S3.Retention,
		previous:        previous,
		paused:          paused,
	}
}

func (s *Scheduler) publish(ctx context.Context, memory *loopMemory) {
	// A task that was interrupted because the daemon stops is not a failure to report.
	if ctx.Err() != nil {
		return
	}
	s.status.Store(&Status{
		Newest: memory.state.newest.CreatedAt,
		Due:    memory.state.nextSnapshotAt(s.Settings.Snapshots.Schedule),
		// A backup that is missing matters more than one that is not deleted.
		Problem: cmp.Or(
			memory.retries[takeSnapshot].Problem,
			memory.retries[uploadNewest].Problem,
			memory.retries[pruneFolder].Problem,
			memory.retries[pruneBucket].Problem,
		),
	})
}

package snapshot

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Status is how the schedule is doing.
type Status struct {
	// Newest is the time of this node's latest scheduled snapshot of its cluster,
	// or else of its becoming a voter. Both times are zero while the schedule is off.
	Newest, Due time.Time
	Problem     *problem.Problem
}

// Status returns the latest word of the schedule.
func (k *Scheduler) Status() Status {
	if s := k.status.Load(); s != nil {
		return *s
	}
	return Status{}
}

// Problems returns why the latest scheduled snapshot, upload or pruning failed, if it did.
func (k *Scheduler) Problems() []problem.Problem {
	if p := k.Status().Problem; p != nil {
		return []problem.Problem{*p}
	}
	return nil
}

// schedule is the loop's memory for one cluster. All of it comes from the folder,
// so a restart makes up for a missed run and an unfinished upload.
type schedule struct {
	clusterID cluster.ID
	newest    Entry
	mirrored  string
	// mayPrune and mayPruneS3 mean that this process has made and verified newest, and
	// has not pruned there since. Nothing is deleted for a file that it merely found.
	mayPrune, mayPruneS3         bool
	save, prune, upload, pruneS3 health.Retry
}

// retryLimit is the longest pause after a failure.
const retryLimit = 5 * time.Minute

// Run takes the scheduled snapshots until ctx ends.
func (k *Scheduler) Run(ctx context.Context) {
	if k.Settings.Snapshots.Schedule == nil {
		return
	}
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for s := new(schedule); ; {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		if self := k.Self(); self.Phase != cluster.PhaseVoter {
			*s = schedule{}
			k.status.Store(nil)
		} else if problem.OfUnsetClock(clock.Now()) == nil {
			k.step(ctx, s, self)
		}
	}
}

func (k *Scheduler) step(ctx context.Context, s *schedule, self wire.LocalNode) {
	settings, now := k.Settings.Snapshots, clock.Now()
	// A time in the future is from a clock that has since been set back.
	if s.clusterID != self.ClusterID || s.newest.CreatedAt.After(now) {
		*s = schedule{clusterID: self.ClusterID, newest: Entry{CreatedAt: now}}
		entries, _ := k.entries(ctx) // A folder that cannot be listed fails the next snapshot too.
		if past := slices.DeleteFunc(own(entries, self.NodeStatus), func(e Entry) bool { return e.CreatedAt.After(now) }); len(past) > 0 {
			s.newest = past[len(past)-1]
		} else if !self.VoterSince.IsZero() && self.VoterSince.Before(now) {
			s.newest.CreatedAt = self.VoterSince
		}
	}
	due := func() time.Time { return settings.Schedule.Next(s.newest.CreatedAt.Local()) }
	publish := func() {
		status := Status{Newest: s.newest.CreatedAt, Due: due(), Problem: cmp.Or(s.save.Problem, s.upload.Problem, s.prune.Problem, s.pruneS3.Problem)}
		if ctx.Err() == nil {
			k.status.Store(&status)
		}
	}
	// Without quorum the node has a greater problem, and its data may be stale.
	if !now.Before(due()) && self.Etcd.Serving() {
		s.save.Try(retryLimit, func() *problem.Problem {
			newest, err := k.scheduled(ctx)
			if err != nil {
				return problem.Of(err, problem.SnapshotFailed)
			}
			s.newest = newest
			s.mayPrune = true
			s.mayPruneS3 = true
			return nil
		})
	}
	if s.mayPrune {
		s.prune.Try(retryLimit, func() *problem.Problem {
			if err := k.prune(ctx, self.NodeStatus, s.newest); err != nil {
				return Failed("prune the old snapshots in "+k.folder(), err)
			}
			s.mayPrune = false
			return nil
		})
	}
	publish()
	if settings.S3.Bucket != "" {
		k.stepS3(ctx, s, self.NodeStatus)
		publish()
	}
}

// stepS3 copies the newest snapshot, and then prunes there. A bucket may well take
// copies and forbid deletes, so each has its own failure.
func (k *Scheduler) stepS3(ctx context.Context, s *schedule, self wire.NodeStatus) {
	s3 := k.Settings.Snapshots.S3
	if s.mirrored != s.newest.Name {
		s.upload.Try(retryLimit, func() *problem.Problem {
			if err := k.mirror(ctx, s.newest); err != nil {
				return s3Problem("copy the newest snapshot to "+folderURL(s3), err)
			}
			s.mirrored = s.newest.Name
			return nil
		})
	}
	if s.mayPruneS3 && s.mirrored == s.newest.Name && s3.Retention > 0 {
		s.pruneS3.Try(retryLimit, func() *problem.Problem {
			if err := k.pruneMirror(ctx, self, s.mirrored); err != nil {
				return s3Problem("delete old snapshots in "+folderURL(s3)+"; new ones are copied there", err).
					Hintf("let the credentials delete there. If the bucket forbids that on purpose, set `s3-retention: 0`, " +
						"and let its own lifecycle rules expire them")
			}
			s.mayPruneS3 = false
			return nil
		})
	}
}

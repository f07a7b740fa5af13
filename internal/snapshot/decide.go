package snapshot

import (
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// task is one thing that the schedule does. Within a round, tasks run in the order of their
// values, and each runs at most once. So a schedule that is always due, because a snapshot takes
// longer than its interval, still prunes and uploads.
type task int

const (
	noTask task = iota
	takeSnapshot
	pruneFolder
	uploadNewest
	pruneBucket
)

// allTasks lists the tasks in the order in which they run.
var allTasks = []task{takeSnapshot, pruneFolder, uploadNewest, pruneBucket}

func (t task) usesS3() bool {
	return t == uploadNewest || t == pruneBucket
}

// timetable is the setting snapshot-schedule.
type timetable interface {
	// Next returns the first scheduled time after the given one.
	Next(time.Time) time.Time
}

// scheduleState is what the loop remembers about the snapshots of one cluster.
type scheduleState struct {
	clusterID cluster.ID
	// newest is this node's newest scheduled snapshot. Before the first one it has no name, and
	// its CreatedAt is the time from which the schedule counts.
	newest Entry
	// uploaded is the name of the newest snapshot that the bucket is known to have.
	uploaded string
	// mayPruneFolder and mayPruneBucket mean that this process has taken and verified newest, and
	// has not pruned that place since. A snapshot that was only found in the folder may be
	// damaged, so no older one is deleted because of it.
	mayPruneFolder bool
	mayPruneBucket bool
}

// observation is all that decide knows besides the state.
type observation struct {
	// now is when the round began.
	now       time.Time
	timetable timetable
	// etcdServing means that this node's etcd is ready and has quorum.
	etcdServing bool
	hasBucket   bool
	// bucketRetention is s3-retention. Zero keeps every snapshot.
	bucketRetention int
	// previous is the task that ran last in this round, or noTask.
	previous task
	// paused holds the tasks that have failed, and whose pause before the next try is not over.
	paused map[task]bool
}

// decide returns the next task of a round, or noTask if the round is over.
func decide(state scheduleState, seen observation) task {
	for _, candidate := range allTasks {
		if candidate <= seen.previous || seen.paused[candidate] {
			continue
		}
		if isDue(candidate, state, seen) {
			return candidate
		}
	}
	return noTask
}

func isDue(candidate task, state scheduleState, seen observation) bool {
	switch candidate {
	case takeSnapshot:
		// Without quorum this member's data may be stale. A snapshot of it would push a good
		// one out of the retention.
		timeHasCome := !seen.now.Before(state.nextSnapshotAt(seen.timetable))
		return timeHasCome && seen.etcdServing
	case pruneFolder:
		return state.mayPruneFolder
	case uploadNewest:
		return seen.hasBucket && !state.newestIsUploaded()
	case pruneBucket:
		bucketIsPruned := seen.hasBucket && seen.bucketRetention > 0
		return bucketIsPruned && state.mayPruneBucket && state.newestIsUploaded()
	default:
		return false
	}
}

// nextSnapshotAt returns when the next snapshot is due, which may be in the past. The schedule
// is in the machine's time zone, while snapshots are named in UTC.
func (s scheduleState) nextSnapshotAt(times timetable) time.Time {
	return times.Next(s.newest.CreatedAt.Local())
}

// newestIsUploaded also holds before the first snapshot, when there is nothing to upload.
func (s scheduleState) newestIsUploaded() bool {
	return s.uploaded == s.newest.Name
}

// afterSnapshot returns the state once this process has taken and verified a snapshot.
func (s scheduleState) afterSnapshot(taken Entry) scheduleState {
	s.newest = taken
	s.mayPruneFolder = true
	s.mayPruneBucket = true
	return s
}

// isOutdated reports whether the state must be read from the folder again. That is so in another
// cluster, and after the clock was set back: counting from a snapshot that is dated in the future
// would stop the schedule until that date.
func (s scheduleState) isOutdated(clusterID cluster.ID, now time.Time) bool {
	return s.clusterID != clusterID || s.newest.CreatedAt.After(now)
}

// stateFromFolder returns the state with which the schedule begins, given the folder's snapshots.
//
// A node without a snapshot counts from when it became a voter. If it counted from now, a node
// that restarts more often than the schedule's interval would never take one.
func stateFromFolder(entries []Entry, self wire.LocalNode, now time.Time) scheduleState {
	state := scheduleState{clusterID: self.ClusterID, newest: Entry{CreatedAt: now}}
	if !self.VoterSince.IsZero() && self.VoterSince.Before(now) {
		state.newest.CreatedAt = self.VoterSince
	}
	for _, entry := range ownScheduled(entries, self.NodeStatus) {
		if !entry.CreatedAt.After(now) {
			state.newest = entry
		}
	}
	return state
}

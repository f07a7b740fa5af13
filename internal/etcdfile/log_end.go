package etcdfile

import (
	"cmp"
	"context"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// End reads where a member's log ends, in a helper process. The revision in the result
// is an upper bound: it counts every write that is not applied yet as one revision.
//
// The member may be running. Its etcd then has the database locked, so the status is
// used in the database's place.
func End(ctx context.Context, dir datadir.Dir, status cluster.EtcdStatus) (cluster.LogEnd, error) {
	task := endJob{Dir: dir}
	if status.State != cluster.EtcdStopped && status.Revision > 0 {
		task.Applied = status.Applied
		task.Revision = status.Revision
	}
	return runInHelper[cluster.LogEnd](ctx, job{End: &task})
}

type endJob struct {
	Dir datadir.Dir
	// Applied and Revision come from a running etcd. They are zero if none runs.
	Applied  uint64
	Revision int64
}

func (j endJob) run() (cluster.LogEnd, error) {
	if j.Revision == 0 {
		return j.endOfStoppedMember()
	}
	return j.endOfRunningMember()
}

// endOfRunningMember does not look for a writer, since that is this node's own etcd.
func (j endJob) endOfRunningMember() (cluster.LogEnd, error) {
	outline, err := readOutline(j.Dir)
	if err != nil {
		return cluster.LogEnd{}, err
	}
	database := databaseSummary{index: max(j.Applied, outline.snapshot.index), revision: j.Revision}
	return logEndOf(outline, database), nil
}

func (j endJob) endOfStoppedMember() (cluster.LogEnd, error) {
	if err := checkNoWriter(j.Dir); err != nil {
		return cluster.LogEnd{}, err
	}
	outline, err := readOutline(j.Dir)
	if err != nil {
		return cluster.LogEnd{}, err
	}
	_, database, databaseErr := newestDatabase(j.Dir)
	logErr := CheckLog(j.Dir)
	if err := cmp.Or(databaseErr, logErr); err != nil {
		return cluster.LogEnd{}, err
	}
	return logEndOf(outline, database), nil
}

func logEndOf(outline logOutline, database databaseSummary) cluster.LogEnd {
	end := outline.end()
	end.Revision = database.revision + countWrites(outline.notAppliedTo(database))
	return end
}

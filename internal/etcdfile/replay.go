package etcdfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/pkg/v3/wait"
	"go.etcd.io/etcd/server/v3/auth"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3alarm"
	"go.etcd.io/etcd/server/v3/etcdserver/apply"
	"go.etcd.io/etcd/server/v3/etcdserver/cindex"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"golang.org/x/crypto/bcrypt"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// Replay copies a stopped member's database, and applies its whole log to the
// copy. That includes the tail that is not known to be committed, which etcd's
// own force-new-cluster drops although a lost leader may have acknowledged it.
func Replay(ctx context.Context, dir datadir.Dir, to string) (cluster.Position, error) {
	at, err := run[cluster.Position](ctx, job{Replay: &replayJob{Dir: dir, To: to, Needed: true}})
	if !errors.Is(err, errHelperEnded) {
		return at, err
	}
	// A replay also writes, so etcd's code may have given up for any reason.
	if verdict := Examine(ctx, dir); IsDamage(verdict) {
		return at, verdict
	}
	return at, err
}

// Measure is Replay for the position alone. It may leave a file at scratch.
func Measure(ctx context.Context, dir datadir.Dir, scratch string) (cluster.Position, error) {
	return run[cluster.Position](ctx, job{Replay: &replayJob{Dir: dir, To: scratch}})
}

type replayJob struct {
	Dir    datadir.Dir
	To     string
	Needed bool
}

func (j replayJob) run() (at cluster.Position, err error) {
	if lock := findWriter(j.Dir); lock != nil {
		return at, lock.problem()
	}
	o, err := readOutline(j.Dir)
	if err = cmp.Or(err, CheckLog(j.Dir)); err != nil {
		return at, err
	}
	path, h, err := newestDatabase(j.Dir)
	if err != nil {
		return at, fmt.Errorf("read %s: %w", path, err)
	}
	tail := o.after(h)
	for i, l := range tail {
		if l.index != h.index+1+uint64(i) {
			return at, Damage("the database ends at entry %d, and the WAL lacks entry %d", h.index, h.index+1+uint64(i))
		}
	}
	if last := h.index + uint64(len(tail)); last < o.snapshot.index {
		return at, Damage("the database ends at entry %d, but it once had entry %d", last, o.snapshot.index)
	}
	at.Term = o.received.term
	for _, l := range o.entries {
		if l.write {
			at.Term = max(at.Term, l.term)
		}
	}
	if at.Revision = h.revision; !j.Needed && writesIn(tail) == 0 {
		return at, nil
	}
	if err := j.copyFrom(path); err != nil {
		return at, err
	}
	at.Revision, err = j.apply(tail)
	return at, err
}

func (j replayJob) copyFrom(path string) error {
	from, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // The log begins at its first entry.
	} else if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	info, err := from.Stat()
	if err != nil {
		return err
	}
	if err := j.Dir.CheckRoom(filepath.Dir(j.To), info.Size()); err != nil {
		return err
	}
	to, err := os.OpenFile(j.To, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

// apply uses etcd's own applier, so that leases, permissions and alarms decide
// each entry's fate as they did on the leader.
func (j replayJob) apply(tail []line) (revision int64, err error) {
	log := logger()
	be := backend.NewDefaultBackend(log, j.To)
	schema.CreateMetaBucket(be.BatchTx())
	members := membership.NewCluster(log)
	lessor := lease.NewLessor(log, be, members, lease.LessorConfig{})
	kv := mvcc.New(log, be, lessor, mvcc.StoreConfig{})
	tokens, err1 := auth.NewTokenProvider(log, "", nil, 0)
	alarms, err2 := v3alarm.NewAlarmStore(log, schema.NewAlarmBackend(log, be))
	if err := errors.Join(err1, err2); err != nil {
		return 0, err
	}
	applier, waiters := apply.NewUberApplier(apply.ApplierOptions{
		Logger: log, KV: kv, AlarmStore: alarms, Lessor: lessor, Cluster: members, Backend: be, RaftStatus: noRaft{},
		AuthStore:       auth.NewAuthStore(log, schema.NewAuthBackend(log, be), tokens, bcrypt.DefaultCost),
		ConsistentIndex: cindex.NewFakeConsistentIndex(0), QuotaBackendBytesCfg: -1, WarningApplyDuration: time.Hour,
	}), wait.New()
	err = walk(j.Dir, func(e *raftpb.Entry) {
		if len(tail) == 0 || e.GetIndex() != tail[0].index || e.GetTerm() != tail[0].term {
			return
		}
		tail = tail[1:]
		// The new cluster has members, versions and logins of its own.
		if r := request(e); r != nil && r.ClusterVersionSet == nil && r.ClusterMemberAttrSet == nil && r.DowngradeInfoSet == nil && r.Authenticate == nil {
			apply.Apply(log, e, applier, waiters, membership.ApplyBoth)
		}
	}, func(*walpb.Snapshot) {})
	if err == nil && len(tail) > 0 {
		err = errors.New("the WAL changed while it was being replayed")
	}
	revision = kv.Rev()
	lessor.Stop()
	return revision, errors.Join(err, kv.Close(), be.Close())
}

// noRaft fills in the headers of replies that nobody reads.
type noRaft struct{}

func (noRaft) MemberID() types.ID     { return 0 }
func (noRaft) Leader() types.ID       { return 0 }
func (noRaft) CommittedIndex() uint64 { return 0 }
func (noRaft) AppliedIndex() uint64   { return 0 }
func (noRaft) Term() uint64           { return 0 }

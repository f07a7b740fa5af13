package etcdfile

// This file applies log entries to a database with etcd's own applier, so that leases,
// permissions and alarms decide each entry's outcome as they did on the leader.

import (
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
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
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"golang.org/x/crypto/bcrypt"
)

// applyToCopy applies the pending entries to the copy, and returns its revision. The
// outline has no data, so the WAL is read a second time.
func (j replayJob) applyToCopy(pending []entryOutline) (revision int64, err error) {
	store, err := openOfflineStore(j.To)
	if err != nil {
		return 0, err
	}
	applyIfNext := func(entry *raftpb.Entry) {
		// The term tells the entry from an overwritten one with the same index.
		isNext := len(pending) > 0 && entry.GetIndex() == pending[0].index && entry.GetTerm() == pending[0].term
		if !isNext {
			return
		}
		pending = pending[1:]
		if carriesOver(requestIn(entry)) {
			store.apply(entry)
		}
	}
	err = walkLog(j.Dir, logVisitor{entry: applyIfNext})
	if err == nil && len(pending) > 0 {
		err = errors.New("the WAL changed while it was being replayed")
	}
	revision = store.keys.Rev()
	closeErr := store.close()
	return revision, errors.Join(err, closeErr)
}

// carriesOver reports whether a request matters to the new cluster. That cluster has
// members, versions and logins of its own.
func carriesOver(request *pb.InternalRaftRequest) bool {
	return request != nil &&
		request.ClusterVersionSet == nil &&
		request.ClusterMemberAttrSet == nil &&
		request.DowngradeInfoSet == nil &&
		request.Authenticate == nil
}

// offlineStore is the part of an etcd server that applies entries, without raft and
// without a network.
type offlineStore struct {
	log      *zap.Logger
	database backend.Backend
	lessor   lease.Lessor
	keys     mvcc.KV
	applier  apply.UberApplier
	waiters  wait.Wait
}

// openOfflineStore opens or creates a database. It follows NewServer in
// etcdserver/server.go, where the lessor must exist before the store of keys, which
// attaches each key to its lease as it loads.
func openOfflineStore(path string) (*offlineStore, error) {
	log := etcdLogger()
	database := backend.NewDefaultBackend(log, path)
	schema.CreateMetaBucket(database.BatchTx())
	members := membership.NewCluster(log)
	lessor := lease.NewLessor(log, database, members, lease.LessorConfig{})
	keys := mvcc.New(log, database, lessor, mvcc.StoreConfig{})
	tokens, tokensErr := auth.NewTokenProvider(log, "", nil, 0)
	alarms, alarmsErr := v3alarm.NewAlarmStore(log, schema.NewAlarmBackend(log, database))
	if err := errors.Join(tokensErr, alarmsErr); err != nil {
		return nil, err
	}
	applier := apply.NewUberApplier(apply.ApplierOptions{
		Logger:          log,
		KV:              keys,
		AlarmStore:      alarms,
		Lessor:          lessor,
		Cluster:         members,
		Backend:         database,
		RaftStatus:      noRaft{},
		AuthStore:       auth.NewAuthStore(log, schema.NewAuthBackend(log, database), tokens, bcrypt.DefaultCost),
		ConsistentIndex: cindex.NewFakeConsistentIndex(0),
		// A negative quota turns the check off (NewBackendQuota in storage/quota.go).
		QuotaBackendBytesCfg: -1,
		WarningApplyDuration: time.Hour,
	})
	return &offlineStore{
		log:      log,
		database: database,
		lessor:   lessor,
		keys:     keys,
		applier:  applier,
		waiters:  wait.New(),
	}, nil
}

// apply does what a server does with a committed entry (EtcdServer.applyEntryNormal in
// etcdserver/server.go). A request that fails has failed on the leader too, so the
// result is not needed.
func (s *offlineStore) apply(entry *raftpb.Entry) {
	apply.Apply(s.log, entry, s.applier, s.waiters, membership.ApplyBoth)
}

// close commits what was applied.
func (s *offlineStore) close() error {
	s.lessor.Stop()
	keysErr := s.keys.Close()
	databaseErr := s.database.Close()
	return errors.Join(keysErr, databaseErr)
}

// noRaft fills in the headers of replies that nobody reads.
type noRaft struct{}

func (noRaft) MemberID() types.ID     { return 0 }
func (noRaft) Leader() types.ID       { return 0 }
func (noRaft) CommittedIndex() uint64 { return 0 }
func (noRaft) AppliedIndex() uint64   { return 0 }
func (noRaft) Term() uint64           { return 0 }

package etcdfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// Examine reads all of a stopped member's WAL and database, in a helper process, and
// looks for anything in them on which etcd cannot run. It returns nil if they are sound.
// An error for which IsDamage is false means that it could not tell.
//
// What a crash or a power cut leaves is sound, since etcd recovers from it.
func Examine(ctx context.Context, dir datadir.Dir) error {
	_, err := runInHelper[noValue](ctx, job{Examine: dir})
	return err
}

func examine(dir datadir.Dir) error {
	if err := checkNoWriter(dir); err != nil {
		return err
	}
	snapshotIndex, err := examineLog(dir)
	if err != nil {
		return err
	}
	path := databasePath(dir)
	applied, err := examineDatabase(path)
	if err != nil {
		return fmt.Errorf("read the database %s: %w", path, err)
	}
	if err := checkSnapshotIsCovered(dir, applied, snapshotIndex); err != nil {
		return err
	}
	return CheckLog(dir)
}

// checkSnapshotIsCovered fails if no database has the entries up to the WAL's last
// snapshot. etcd applies only the entries after that one. If its own database is older,
// it looks for a received one that ends exactly there, and panics without it
// (RecoverSnapshotBackend in storage/backend.go).
func checkSnapshotIsCovered(dir datadir.Dir, applied, snapshotIndex uint64) error {
	if applied >= snapshotIndex {
		return nil
	}
	_, err := os.Stat(receivedDatabasePath(dir, snapshotIndex))
	if errors.Is(err, fs.ErrNotExist) {
		return databaseTooOld(applied, snapshotIndex)
	}
	return err
}

// examineLog checks the WAL, and returns the index of the snapshot from which etcd would
// start.
func examineLog(dir datadir.Dir) (snapshotIndex uint64, err error) {
	// Our own reader goes first. When etcd's only reads, it takes a record that is cut
	// short for the end of the log, in whichever segment it is (WAL.ReadAll in
	// storage/wal/wal.go).
	if err := walkLog(dir, logVisitor{}); err != nil {
		return 0, err
	}
	snapshotIndex, err = loadLogAsEtcdDoes(walFolder(dir))
	if err != nil {
		return 0, fmt.Errorf("read the WAL: %w", DamageFromReader(err))
	}
	return snapshotIndex, nil
}

// loadLogAsEtcdDoes takes the steps of etcd's start, without writing (recoverSnapshot and
// openWALFromSnapshot in etcdserver/bootstrap.go).
func loadLogAsEtcdDoes(folder string) (snapshotIndex uint64, err error) {
	snapshots, err := wal.ValidSnapshotEntries(etcdLogger(), folder)
	if err != nil {
		return 0, err
	}
	start := &walpb.Snapshot{Index: new(uint64(0)), Term: new(uint64(0))}
	if len(snapshots) > 0 {
		start = snapshots[len(snapshots)-1]
	}
	log, err := wal.OpenForRead(etcdLogger(), folder, start)
	if err != nil {
		return 0, err
	}
	defer func() { _ = log.Close() }()

	// ReadAll reports a missing snapshot record only to a reader. etcd opens the WAL for
	// writing, and starts in spite of it.
	_, state, entries, err := log.ReadAll()
	if err != nil && !errors.Is(err, wal.ErrSnapshotNotFound) {
		return 0, err
	}
	// raft panics on a commit past the end (raft.loadState in go.etcd.io/raft/v3, raft.go).
	lastIndex := start.GetIndex() + uint64(len(entries))
	if state.GetCommit() > lastIndex {
		return 0, fmt.Errorf("it ends at entry %d, but says that entry %d is committed", lastIndex, state.GetCommit())
	}
	return start.GetIndex(), nil
}

// examineDatabase checks a database, and returns the index of the last entry that it has
// applied.
//
// A database that is missing, empty or without buckets has applied nothing. That is no
// damage in itself: a new member has such a one until etcd's first good start.
func examineDatabase(path string) (applied uint64, err error) {
	_, err = os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || isEmptyFile(path) {
		return 0, nil
	}
	db, err := openToRead(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = db.Close() }()
	if err := checkReadable(path); err != nil {
		return 0, err
	}
	err = db.View(func(tx *bbolt.Tx) error {
		meta := tx.Bucket(schema.Meta.Name())
		if meta == nil {
			return firstBadPage(tx) // checkPages needs that bucket.
		}
		if _, err := checkPages(path); err != nil {
			return err
		}
		applied = metaNumber(meta, schema.MetaConsistentIndexKeyName)
		return decodeBuckets(tx)
	})
	return applied, err
}

// firstBadPage runs bbolt's own check of the pages. It reads all the results, because
// the check runs in a goroutine that must end before the transaction does.
func firstBadPage(tx *bbolt.Tx) error {
	var first error
	for err := range tx.Check() {
		first = cmp.Or(first, err)
	}
	return DamageFromReader(first)
}

package etcdfile

// This file opens a database for reading, and finds out how far it has got. The names
// of the buckets and of their fixed keys are in storage/schema/bucket.go.

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

const (
	// databaseLockWait is how long a reader waits for a writer to close the database.
	databaseLockWait = 2 * time.Second
	// firstRevision is the revision of a store to which nothing has been written
	// (NewStore in storage/mvcc/kvstore.go).
	firstRevision = 1
)

// openToRead opens a database without changing it.
func openToRead(path string) (*bbolt.DB, error) {
	// bbolt would try to write a new database into an empty file (Open in
	// go.etcd.io/bbolt, db.go), and report only that it cannot write.
	if isEmptyFile(path) {
		return nil, Damage("the file is empty")
	}
	db, err := bbolt.Open(path, 0o400, &bbolt.Options{ReadOnly: true, Timeout: databaseLockWait})
	if err == nil {
		return db, nil
	}
	if errors.Is(err, bbolterrors.ErrTimeout) {
		return nil, databaseLock(path).problem()
	}
	if readErr := checkReadable(path); readErr != nil {
		return nil, readErr
	}
	return nil, DamageFromReader(err)
}

func isEmptyFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() == 0
}

// checkReadable shows whether the disk can deliver a whole file. bbolt does not say when
// it cannot: it calls the file invalid, or ends with a memory fault. Either would pass
// for damage.
func checkReadable(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = io.Copy(io.Discard, file)
	return err
}

// databaseSummary says how far a database has got.
type databaseSummary struct {
	// index and term are those of the last log entry that it has applied. etcd calls
	// that index the consistent index.
	index, term uint64
	revision    int64
	leases      int
}

// readSummary returns the zero summary together with any error.
func readSummary(path string) (databaseSummary, error) {
	var summary databaseSummary
	db, err := openToRead(path)
	if err != nil {
		return summary, err
	}
	defer func() { _ = db.Close() }()
	err = db.View(func(tx *bbolt.Tx) error {
		meta := tx.Bucket(schema.Meta.Name())
		keys := tx.Bucket(schema.Key.Name())
		if meta == nil || keys == nil {
			return Damage("it is not one of etcd's databases")
		}
		summary.index = metaNumber(meta, schema.MetaConsistentIndexKeyName)
		summary.term = metaNumber(meta, schema.MetaTermKeyName)
		if leases := tx.Bucket(schema.Lease.Name()); leases != nil {
			summary.leases = leases.Stats().KeyN
		}
		summary.revision = currentRevision(meta, keys)
		return nil
	})
	return summary, err
}

// metaNumber reads a number from the meta bucket, or zero if it is not there. etcd
// stores eight bytes, big-endian (UnsafeReadConsistentIndex in storage/schema/cindex.go).
func metaNumber(meta *bbolt.Bucket, key []byte) uint64 {
	value := meta.Get(key)
	if len(value) != 8 {
		return 0
	}
	return binary.BigEndian.Uint64(value)
}

// currentRevision is the revision at which etcd would start on this database.
//
// The bucket of keys is ordered by revision, so its last entry is the newest write. But
// a compaction may have removed that write, if it was a deletion. etcd then goes by the
// revision of the compaction (store.restore in storage/mvcc/kvstore.go).
func currentRevision(meta, keys *bbolt.Bucket) int64 {
	revision := int64(firstRevision)
	if lastWrite, _ := keys.Cursor().Last(); lastWrite != nil {
		revision = max(revision, mvcc.BytesToRev(lastWrite).Main)
	}
	if compaction := meta.Get(schema.ScheduledCompactKeyName); compaction != nil {
		revision = max(revision, mvcc.BytesToRev(compaction).Main)
	}
	return revision
}

// newestDatabase finds the database that has applied the most: the member's own, or a
// received one that a crash kept from taking its place. A member without a database
// counts as having an empty one.
//
// With an error, the path names the file to mention. An error about the member's own
// database is returned even if a received one is newer.
func newestDatabase(dir datadir.Dir) (path string, newest databaseSummary, err error) {
	path = databasePath(dir)
	newest, ownErr := readSummary(path)
	if errors.Is(ownErr, fs.ErrNotExist) {
		newest = databaseSummary{revision: firstRevision}
		ownErr = nil
	}
	for _, receivedPath := range receivedDatabases(dir) {
		received, err := readSummary(receivedPath)
		if IsDamage(err) {
			continue
		}
		if err != nil {
			// A file that could not be read may be the newest, so no other can stand in.
			return receivedPath, newest, err
		}
		if received.index > newest.index {
			path = receivedPath
			newest = received
		}
	}
	return path, newest, ownErr
}

package etcdfile

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/storage/schema"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// Seed describes a new cluster of one member, to be built from a database.
type Seed struct {
	// Database is the path of a database without a snapshot's checksum at its end. Build
	// changes the file and then deletes it, so it must be a copy.
	Database string
	// Dir becomes etcd's data directory.
	Dir string
	// Name and PeerURL are those of the one member.
	Name, PeerURL string
	// Revision is the new cluster's first. All before it count as compacted, so that a
	// client that watches from an older revision is told to read everything again.
	Revision int64
	// DropLeases leaves out all leases, and the keys that have one.
	DropLeases bool
}

// Build makes the data directory of a new cluster, in a helper process. The cluster and
// its member get random IDs. The directory is on disk when Build returns.
func Build(ctx context.Context, seed Seed) error {
	_, err := runInHelper[noValue](ctx, job{Build: &seed})
	return err
}

func (s Seed) build() error {
	lastRevision, err := s.cleanDatabase()
	if err != nil {
		return err
	}
	if s.Revision <= lastRevision {
		return fmt.Errorf("the new revision %d does not exceed the database's %d", s.Revision, lastRevision)
	}
	// This is `etcdutl snapshot restore` (Restore in go.etcd.io/etcd/etcdutl/v3,
	// snapshot/v3_snapshot.go).
	err = snapshot.NewV3(etcdLogger()).Restore(snapshot.RestoreConfig{
		SnapshotPath:   s.Database,
		SkipHashCheck:  true,
		OutputDataDir:  s.Dir,
		Name:           s.Name,
		PeerURLs:       []string{s.PeerURL},
		InitialCluster: s.Name + "=" + s.PeerURL,
		// etcd derives both IDs from the peer URL and this token (computeMemberID in
		// etcdserver/api/membership/member.go).
		InitialClusterToken: rand.Text(),
		// etcdutl adds this to the revision of the last key (modifyLatestRevision).
		RevisionBump:  uint64(s.Revision - lastRevision), //nolint:gosec // It is positive.
		MarkCompacted: true,
	})
	if err != nil {
		return err
	}
	removeErr := os.Remove(s.Database)
	syncErr := datadir.SyncTree(s.Dir)
	return errors.Join(removeErr, syncErr)
}

// cleanDatabase takes out what the new cluster must not inherit, in one transaction. It
// returns the revision of the last key that remains.
func (s Seed) cleanDatabase() (lastRevision int64, err error) {
	db, err := bbolt.Open(s.Database, 0o600, nil)
	if err != nil {
		return 0, err
	}
	updateErr := db.Update(func(tx *bbolt.Tx) error {
		if s.DropLeases {
			if err := dropLeases(tx); err != nil {
				return err
			}
		}
		lastRevision, err = forgetCluster(tx)
		return err
	})
	closeErr := db.Close()
	return lastRevision, cmp.Or(updateErr, closeErr)
}

// forgetCluster drops what was true of the old cluster only: the members and their
// records, the alarms and the agreed version. It returns the revision of the last key
// that remains.
func forgetCluster(tx *bbolt.Tx) (lastRevision int64, err error) {
	lastRevision, err = deleteMemberRecords(tx.Bucket(schema.Key.Name()))
	if err != nil {
		return 0, err
	}
	buckets := [][]byte{schema.Alarm.Name(), schema.Cluster.Name(), schema.Members.Name(), schema.MembersRemoved.Name()}
	for _, name := range buckets {
		if err := resetBucket(tx, name); err != nil {
			return 0, err
		}
	}
	return lastRevision, nil
}

// resetBucket leaves an empty bucket of that name, whether or not there was one.
func resetBucket(tx *bbolt.Tx, name []byte) error {
	if tx.Bucket(name) != nil {
		if err := tx.DeleteBucket(name); err != nil {
			return err
		}
	}
	_, err := tx.CreateBucket(name)
	return err
}

// deleteRevisions removes entries from the bucket of keys. Callers collect them first,
// because bbolt does not allow a bucket to change during ForEach.
func deleteRevisions(keys *bbolt.Bucket, revisions [][]byte) error {
	for _, revision := range revisions {
		if err := keys.Delete(revision); err != nil {
			return err
		}
	}
	return nil
}

package etcdfile

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-semver/semver"
	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Contents is what a sound database holds.
type Contents struct {
	Revision int64 `json:"revision"`
	Keys     int   `json:"keys"`
	Leases   int   `json:"leases"`
}

// Check walks every page and key of a database or a snapshot.
func Check(ctx context.Context, path string) (Contents, error) {
	return run[Contents](ctx, job{Check: path})
}

func check(path string) (Contents, error) {
	if err := readThrough(path); err != nil {
		return Contents{}, err
	}
	head, err := readHead(path)
	if err != nil {
		return Contents{}, err
	}
	status, err := walkPages(path)
	return Contents{Revision: head.revision, Keys: status.TotalKey, Leases: head.leases}, err
}

// walkPages checks the structure of a database, and decodes the clients' keys.
func walkPages(path string) (snapshot.Status, error) {
	status, err := snapshot.NewV3(logger()).Status(path)
	if err != nil {
		// bbolt lists every bad page, which may be thousands.
		if lines := strings.SplitN(err.Error(), "\n", 3); len(lines) > 1 {
			err = fmt.Errorf("%s The first: %s", lines[0], lines[1])
		}
		return status, DamageFromReader(err)
	}
	theirs, err := semver.NewVersion(status.Version)
	if err == nil && semver.New(version.Version).LessThan(*theirs) {
		return status, problem.New(problem.VersionSkew,
			"the database is from etcd %s, which is newer than this release's %s", status.Version, version.Version).
			Hintf("use a release of the supervisor that has etcd %s or later", status.Version)
	}
	return status, nil
}

// readThrough shows whether the disk can deliver a whole file. bbolt does not say
// when it cannot: it then calls the file invalid, or ends with a memory fault.
func readThrough(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = io.Copy(io.Discard, file)
	return err
}

// openToRead opens a database without changing it.
func openToRead(path string) (*bbolt.DB, error) {
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		return nil, Damage("the file is empty") // bbolt would try to make a database of it.
	}
	db, err := bbolt.Open(path, 0o400, &bbolt.Options{ReadOnly: true, Timeout: 2 * time.Second})
	if err == nil {
		return db, nil
	}
	if errors.Is(err, bbolterrors.ErrTimeout) {
		lock := &Lock{Path: path, PID: holderOf(path)}
		return nil, lock.problem()
	}
	return nil, cmp.Or(readThrough(path), DamageFromReader(err))
}

// logger is silent until etcd gives up, and then says why.
func logger() *zap.Logger {
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "msg"})
	return zap.New(zapcore.NewCore(encoder, os.Stderr, zap.PanicLevel))
}

// head says how much of the log a database has applied.
type head struct {
	index, term uint64
	revision    int64
	leases      int
}

func readHead(path string) (h head, err error) {
	db, err := openToRead(path)
	if err != nil {
		return h, err
	}
	defer func() { _ = db.Close() }()
	err = db.View(func(tx *bbolt.Tx) error {
		meta, keys := tx.Bucket(schema.Meta.Name()), tx.Bucket(schema.Key.Name())
		if meta == nil || keys == nil {
			return Damage("it is not one of etcd's databases")
		}
		h = head{
			index:    metaNumber(tx, schema.MetaConsistentIndexKeyName),
			term:     metaNumber(tx, schema.MetaTermKeyName),
			revision: 1,
		}
		if leases := tx.Bucket(schema.Lease.Name()); leases != nil {
			h.leases = leases.Stats().KeyN
		}
		// A compaction may have taken the newest revision's own key.
		last, _ := keys.Cursor().Last()
		for _, revision := range [][]byte{last, meta.Get(schema.ScheduledCompactKeyName)} {
			if revision != nil {
				h.revision = max(h.revision, mvcc.BytesToRev(revision).Main)
			}
		}
		return nil
	})
	return h, err
}

// metaNumber returns zero for a number that the database does not have.
func metaNumber(tx *bbolt.Tx, key []byte) uint64 {
	meta := tx.Bucket(schema.Meta.Name())
	if meta == nil || len(meta.Get(key)) != 8 {
		return 0
	}
	return binary.BigEndian.Uint64(meta.Get(key))
}

// Seed describes a cluster of one, to be built from a database.
type Seed struct {
	// Database has no checksum at its end, and is used up.
	Database string
	// Dir becomes etcd's data directory.
	Dir           string
	Name, PeerURL string
	// Revision is the cluster's first, and all before it counts as compacted.
	Revision int64
	// DropLeases leaves out all leases, and the keys that have one.
	DropLeases bool
}

// Build makes the directory, with random IDs, and syncs it.
func Build(ctx context.Context, s Seed) error {
	_, err := run[struct{}](ctx, job{Build: &s})
	return err
}

func (s Seed) build() error {
	db, err := bbolt.Open(s.Database, 0o600, nil)
	if err != nil {
		return err
	}
	var last int64
	err = db.Update(func(tx *bbolt.Tx) (err error) {
		if s.DropLeases {
			if err := dropLeases(tx); err != nil {
				return err
			}
		}
		last, err = forgetCluster(tx)
		return err
	})
	if err = cmp.Or(err, db.Close()); err != nil {
		return err
	}
	if s.Revision <= last {
		return fmt.Errorf("the new revision %d does not exceed the database's %d", s.Revision, last)
	}
	err = snapshot.NewV3(logger()).Restore(snapshot.RestoreConfig{
		SnapshotPath: s.Database, SkipHashCheck: true, OutputDataDir: s.Dir,
		Name: s.Name, PeerURLs: []string{s.PeerURL}, InitialCluster: s.Name + "=" + s.PeerURL, InitialClusterToken: rand.Text(),
		RevisionBump: uint64(s.Revision - last), MarkCompacted: true, //nolint:gosec // It is positive.
	})
	if err != nil {
		return err
	}
	return errors.Join(os.Remove(s.Database), datadir.SyncTree(s.Dir))
}

// forgetCluster drops what was true of the old cluster only: the supervisor's
// records, the alarms and the agreed version. It returns the last key's revision.
func forgetCluster(tx *bbolt.Tx) (last int64, err error) {
	last, err = deleteRecords(tx.Bucket(schema.Key.Name()))
	for _, name := range [][]byte{schema.Alarm.Name(), schema.Cluster.Name(), schema.Members.Name(), schema.MembersRemoved.Name()} {
		if tx.Bucket(name) != nil {
			err = cmp.Or(err, tx.DeleteBucket(name))
		}
		_, created := tx.CreateBucket(name)
		err = cmp.Or(err, created)
	}
	return last, err
}

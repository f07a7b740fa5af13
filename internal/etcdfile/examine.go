package etcdfile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/coreos/go-semver/semver"
	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// Examine reads all of a stopped member's WAL and database, and looks for anything
// in them on which etcd cannot run. It returns nil if they are sound. An error for
// which IsDamage is false means that it could not tell.
//
// What a crash or a power cut leaves is sound, since etcd recovers from it.
func Examine(ctx context.Context, dir datadir.Dir) error {
	_, err := run[struct{}](ctx, job{Examine: dir})
	return err
}

func examine(dir datadir.Dir) error {
	if lock := findWriter(dir); lock != nil {
		return lock.problem()
	}
	snapshotIndex, err := examineLog(dir)
	if err != nil {
		return err
	}
	path := etcddir.ToBackendFileName(dir.Etcd())
	applied, err := examineDatabase(path)
	if err != nil {
		return fmt.Errorf("read the database %s: %w", path, err)
	}
	if applied >= snapshotIndex {
		return CheckLog(dir)
	}
	// etcd replays the log from its last snapshot on. All before that must be in the
	// database, or in one from the leader that a crash kept from taking its place.
	received := filepath.Join(etcddir.ToSnapDir(dir.Etcd()), fmt.Sprintf("%016x.snap.db", snapshotIndex))
	_, err = os.Stat(received)
	if errors.Is(err, fs.ErrNotExist) {
		return Damage("the database ends at entry %d, but it once had entry %d", applied, snapshotIndex)
	}
	if err != nil {
		return err
	}
	return CheckLog(dir)
}

// examineLog returns the index of the snapshot from which etcd would start.
func examineLog(dir datadir.Dir) (snapshotIndex uint64, _ error) {
	// Our own reader goes first. etcd's, when it only reads, takes a record that is
	// cut short for the end of the log, in whichever file it is.
	if err := walk(dir, func(*raftpb.Entry) {}, func(*walpb.Snapshot) {}); err != nil {
		return 0, err
	}
	snapshotIndex, err := loadLog(etcddir.ToWALDir(dir.Etcd()))
	if err != nil {
		return 0, fmt.Errorf("read the WAL: %w", DamageFromReader(err))
	}
	return snapshotIndex, nil
}

// loadLog takes the steps that etcd takes at its start, without writing.
func loadLog(folder string) (snapshotIndex uint64, _ error) {
	snapshots, err := wal.ValidSnapshotEntries(logger(), folder)
	if err != nil {
		return 0, err
	}
	start := &walpb.Snapshot{Index: new(uint64(0)), Term: new(uint64(0))}
	if len(snapshots) > 0 {
		start = snapshots[len(snapshots)-1]
	}
	log, err := wal.OpenForRead(logger(), folder, start)
	if err != nil {
		return 0, err
	}
	defer func() { _ = log.Close() }()
	_, state, entries, err := log.ReadAll()
	if err != nil && !errors.Is(err, wal.ErrSnapshotNotFound) { // etcd starts in spite of that one.
		return 0, err
	}
	last := start.GetIndex() + uint64(len(entries))
	if state.GetCommit() > last {
		return 0, fmt.Errorf("it ends at entry %d, but says that entry %d is committed", last, state.GetCommit())
	}
	return start.GetIndex(), nil
}

// examineDatabase returns how much of the log the database has applied.
//
// A database that is missing, empty or without buckets has applied nothing. That is
// no damage in itself: a new member has such a one until etcd's first good start.
func examineDatabase(path string) (applied uint64, _ error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return 0, nil
	}
	db, err := openToRead(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = db.Close() }()
	if err := readThrough(path); err != nil {
		return 0, err
	}
	err = db.View(func(tx *bbolt.Tx) error {
		if tx.Bucket(schema.Meta.Name()) == nil {
			return firstBadPage(tx) // walkPages needs that bucket.
		}
		if _, err := walkPages(path); err != nil {
			return err
		}
		applied = metaNumber(tx, schema.MetaConsistentIndexKeyName)
		return decodeBuckets(tx)
	})
	return applied, err
}

func firstBadPage(tx *bbolt.Tx) (first error) {
	for err := range tx.Check() { // The check must end before its transaction does.
		first = cmp.Or(first, err)
	}
	return DamageFromReader(first)
}

// decodeBuckets decodes what etcd loads at its start, besides the clients' keys.
// bbolt has no checksums, so a sound page may hold a value that etcd panics on.
func decodeBuckets(tx *bbolt.Tx) error {
	for _, b := range []struct {
		name   []byte
		decode func(key, value []byte) error
	}{
		{schema.Meta.Name(), decodeMeta},
		{schema.Cluster.Name(), decodeClusterVersion},
		{schema.Members.Name(), decodeMember},
		{schema.MembersRemoved.Name(), decodeMemberID},
		{schema.Lease.Name(), func(_, value []byte) error { return proto.Unmarshal(value, new(leasepb.Lease)) }},
		{schema.Alarm.Name(), func(key, _ []byte) error { return proto.Unmarshal(key, new(pb.AlarmMember)) }},
		{schema.AuthUsers.Name(), func(_, value []byte) error { return proto.Unmarshal(value, new(authpb.User)) }},
		{schema.AuthRoles.Name(), func(_, value []byte) error { return proto.Unmarshal(value, new(authpb.Role)) }},
	} {
		bucket := tx.Bucket(b.name)
		if bucket == nil {
			continue
		}
		if err := bucket.ForEach(b.decode); err != nil {
			return Damage("an entry of its bucket %q is unreadable: %w", b.name, err)
		}
	}
	return nil
}

func decodeMember(key, value []byte) error {
	var member membership.Member
	if err := json.Unmarshal(value, &member); err != nil {
		return err
	}
	if _, err := types.NewURLs(member.PeerURLs); err != nil {
		return fmt.Errorf("the peer URLs of member %s: %w", key, err)
	}
	return decodeMemberID(key, nil)
}

func decodeMemberID(key, _ []byte) error {
	_, err := types.IDFromString(string(key))
	return err
}

func decodeMeta(key, value []byte) error {
	if string(key) == string(schema.MetaConfStateName) {
		return json.Unmarshal(value, new(map[string]any))
	}
	return nil
}

func decodeClusterVersion(key, value []byte) error {
	if string(key) != string(schema.ClusterClusterVersionKeyName) {
		return nil
	}
	_, err := semver.NewVersion(string(value))
	return err
}

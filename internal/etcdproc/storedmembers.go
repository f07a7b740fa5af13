package etcdproc

import (
	"cmp"
	"encoding/json"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
)

// StoredMembers reads the member list out of a stopped etcd's database, for a node that has lost its state file. It
// returns nothing if the database is unreadable.
func StoredMembers(dir datadir.Dir) cluster.Members {
	// bbolt meets a damaged file with a panic or a memory fault, and neither may end the supervisor.
	panicOnFault := debug.SetPanicOnFault(true)
	defer debug.SetPanicOnFault(panicOnFault)
	defer func() { _ = recover() }()

	options := &bbolt.Options{ReadOnly: true, Timeout: 2 * time.Second}
	db, err := bbolt.Open(etcddir.ToBackendFileName(dir.Etcd()), 0o600, options)
	if err != nil {
		return nil
	}
	defer func() { _ = db.Close() }()
	var members cluster.Members
	_ = db.View(func(tx *bbolt.Tx) error {
		listed := readListed(tx)
		members = child.MembersOf(listed, readRecords(tx, listed))
		return nil
	})
	return members
}

// readListed returns etcd's members, ordered by ID.
func readListed(tx *bbolt.Tx) (listed []*membership.Member) {
	_ = tx.Bucket(schema.Members.Name()).ForEach(func(_, value []byte) error {
		entry := new(membership.Member)
		if err := json.Unmarshal(value, entry); err == nil {
			listed = append(listed, entry)
		}
		return nil
	})
	slices.SortFunc(listed, func(a, b *membership.Member) int { return cmp.Compare(a.ID, b.ID) })
	return listed
}

// readRecords returns the latest record of each listed member that has one.
func readRecords(tx *bbolt.Tx, listed []*membership.Member) []cluster.MemberRecord {
	latest := map[cluster.ID]cluster.MemberRecord{}
	// Keys are stored by revision, so the latest record comes last.
	_ = tx.Bucket(schema.Key.Name()).ForEach(func(_, value []byte) error {
		record, isRecord := etcdfile.StoredRecord(value)
		isItsMember := func(entry *membership.Member) bool { return cluster.ID(entry.ID) == record.MemberID }
		if isRecord && slices.ContainsFunc(listed, isItsMember) {
			latest[record.MemberID] = record
		}
		return nil
	})
	return slices.Collect(maps.Values(latest))
}

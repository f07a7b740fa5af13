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

// StoredMembers reads the member list out of a stopped etcd's database, for a
// node that has lost state.json. It returns nothing if the file is unreadable.
func StoredMembers(dir datadir.Dir) (roster cluster.Members) {
	// bbolt meets a damaged file with a panic or a memory fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	db, err := bbolt.Open(etcddir.ToBackendFileName(dir.Etcd()), 0o600, &bbolt.Options{ReadOnly: true, Timeout: 2 * time.Second})
	if err != nil {
		return nil
	}
	defer func() { _ = db.Close() }()
	var members []*membership.Member
	records := map[cluster.ID]cluster.MemberRecord{}
	_ = db.View(func(tx *bbolt.Tx) error {
		_ = tx.Bucket(schema.Members.Name()).ForEach(func(_, value []byte) error {
			if m := new(membership.Member); json.Unmarshal(value, m) == nil {
				members = append(members, m)
			}
			return nil
		})
		// Keys are stored by revision, so the latest record comes last.
		return tx.Bucket(schema.Key.Name()).ForEach(func(_, value []byte) error {
			record, ok := etcdfile.StoredRecord(value)
			isItsMember := func(m *membership.Member) bool { return cluster.ID(m.ID) == record.MemberID }
			if ok && slices.ContainsFunc(members, isItsMember) {
				records[record.MemberID] = record
			}
			return nil
		})
	})
	slices.SortFunc(members, func(a, b *membership.Member) int { return cmp.Compare(a.ID, b.ID) })
	return child.RosterOf(members, slices.Collect(maps.Values(records)))
}

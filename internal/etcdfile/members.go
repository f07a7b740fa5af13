package etcdfile

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/storage/schema"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// Members reads the member list out of a stopped etcd's database, in a helper process.
// A database that is missing or damaged has none. After an error it may well have one.
func Members(ctx context.Context, dir datadir.Dir) (cluster.Members, error) {
	if _, err := os.Stat(databasePath(dir)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	members, err := runInHelper[cluster.Members](ctx, job{Members: dir})
	if IsDamage(err) {
		return nil, nil
	}
	return members, err
}

func readMembers(dir datadir.Dir) (cluster.Members, error) {
	db, err := openToRead(databasePath(dir))
	if err != nil {
		return nil, err
	}
	defer func() { _ = db.Close() }()
	var members cluster.Members
	err = db.View(func(tx *bbolt.Tx) error {
		if tx.Bucket(schema.Members.Name()) == nil || tx.Bucket(schema.Key.Name()) == nil {
			return Damage("it is not one of etcd's databases")
		}
		listed := readListed(tx)
		members = MembersOf(listed, readRecords(tx, listed))
		return nil
	})
	return members, err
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
		record, isRecord := StoredRecord(value)
		isItsMember := func(entry *membership.Member) bool { return cluster.ID(entry.ID) == record.MemberID }
		if isRecord && slices.ContainsFunc(listed, isItsMember) {
			latest[record.MemberID] = record
		}
		return nil
	})
	return slices.Collect(maps.Values(latest))
}

// MembersOf joins etcd's members, which are ordered by ID, with their records.
func MembersOf(listed []*membership.Member, records []cluster.MemberRecord) cluster.Members {
	var members cluster.Members
	for _, entry := range listed {
		joined := cluster.Member{ID: cluster.ID(entry.ID), Name: entry.Name, Learner: entry.IsLearner}
		if len(entry.PeerURLs) > 0 {
			joined.PeerURL = entry.PeerURLs[0]
		}
		if len(entry.ClientURLs) > 0 {
			joined.ClientURL = entry.ClientURLs[0]
		}
		if record, found := cluster.FindRecord(records, joined.ID); found {
			joined.NodeID = record.NodeID
			joined.SupervisorURL = record.SupervisorURL
		}
		members = append(members, joined)
	}
	return members
}

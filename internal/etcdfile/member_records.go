package etcdfile

// This file knows how the supervisor's record of each member is stored among etcd's keys.

import (
	"bytes"
	"encoding/json"
	"slices"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"google.golang.org/protobuf/proto"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

const (
	recordKeyPrefix = cluster.RecordPrefix + "members/"
	// maxRecordSize is more than any record of ours needs.
	maxRecordSize = 1024
	// prefixSearchLength is enough of an encoded write to hold recordKeyPrefix, if its
	// key begins with that.
	prefixSearchLength = 64
)

// RecordKey is the key under which etcd stores a member's record.
func RecordKey(id cluster.ID) []byte { return []byte(recordKeyPrefix + id.String()) }

// ParseRecord decodes a member's record from a key and its value. Any client can write
// there, so a record that does not look like the supervisor's own counts as missing.
func ParseRecord(key, value []byte) (record cluster.MemberRecord, ok bool) {
	if len(value) >= maxRecordSize {
		return cluster.MemberRecord{}, false
	}
	if err := json.Unmarshal(value, &record); err != nil {
		return cluster.MemberRecord{}, false
	}
	validURL := record.SupervisorURL == "" || cluster.CheckURL(record.SupervisorURL) == nil
	validName := cluster.CheckName(record.Name) == nil
	underOwnKey := bytes.Equal(key, RecordKey(record.MemberID))
	return record, validURL && validName && underOwnKey
}

// StoredRecord decodes a value of the database's bucket of keys, if it is a member's
// record.
func StoredRecord(value []byte) (record cluster.MemberRecord, ok bool) {
	write := decodeIfUnderRecordPrefix(value)
	return ParseRecord(write.GetKey(), write.GetValue())
}

// decodeIfUnderRecordPrefix decodes a value of the bucket of keys. It returns nil if the
// value's key is not where the records are.
func decodeIfUnderRecordPrefix(value []byte) *mvccpb.KeyValue {
	prefix := []byte(recordKeyPrefix)
	// The key is the first field (KeyValue in go.etcd.io/etcd/api/v3, mvccpb/kv.proto), so
	// most values can be ruled out without decoding them.
	start := value[:min(len(value), prefixSearchLength)]
	if !bytes.Contains(start, prefix) {
		return nil
	}
	write := new(mvccpb.KeyValue)
	if err := proto.Unmarshal(value, write); err != nil {
		return nil
	}
	if !bytes.HasPrefix(write.GetKey(), prefix) {
		return nil
	}
	return write
}

// deleteMemberRecords takes the members' records out of the bucket of keys, and returns
// the revision of the last key that remains.
//
// A key that has ever held a record goes with its whole history, since an earlier value
// would otherwise return. What clients have put beside the records stays.
func deleteMemberRecords(keys *bbolt.Bucket) (lastRevision int64, err error) {
	recordKeys := map[string]bool{}
	err = keys.ForEach(func(_, value []byte) error {
		if record, ok := StoredRecord(value); ok {
			recordKeys[string(RecordKey(record.MemberID))] = true
		}
		return nil
	})
	if err != nil {
		return 0, err
	}

	var revisions [][]byte
	err = keys.ForEach(func(revision, value []byte) error {
		key := decodeIfUnderRecordPrefix(value).GetKey()
		if recordKeys[string(key)] {
			revisions = append(revisions, slices.Clone(revision))
		} else {
			lastRevision = mvcc.BytesToRev(revision).Main
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return lastRevision, deleteRevisions(keys, revisions)
}

package etcdfile

import (
	"bytes"
	"cmp"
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
)

// RecordKey is the key under which etcd stores a member's record.
func RecordKey(id cluster.ID) []byte { return []byte(recordKeyPrefix + id.String()) }

// ParseRecord decodes a stored record. Any client can write one, so a record
// that does not look like the supervisor's own counts as missing.
func ParseRecord(key, value []byte) (record cluster.MemberRecord, ok bool) {
	if len(value) >= maxRecordSize || json.Unmarshal(value, &record) != nil {
		return cluster.MemberRecord{}, false
	}
	validURL := record.SupervisorURL == "" || cluster.CheckURL(record.SupervisorURL) == nil
	return record, validURL && cluster.CheckName(record.Name) == nil && bytes.Equal(key, RecordKey(record.MemberID))
}

// StoredRecord decodes a value of the database's bucket of keys, if it is a record.
func StoredRecord(value []byte) (record cluster.MemberRecord, ok bool) {
	kv := underRecordPrefix(value)
	return ParseRecord(kv.GetKey(), kv.GetValue())
}

// underRecordPrefix decodes a value of the bucket of keys. It returns nil for most,
// whose key is not where the records are.
func underRecordPrefix(value []byte) *mvccpb.KeyValue {
	prefix := []byte(recordKeyPrefix)
	// The key is the first field, so most values need no decoding.
	if !bytes.Contains(value[:min(len(value), 64)], prefix) {
		return nil
	}
	kv := new(mvccpb.KeyValue)
	if proto.Unmarshal(value, kv) != nil || !bytes.HasPrefix(kv.GetKey(), prefix) {
		return nil
	}
	return kv
}

// deleteRecords takes the supervisor's records out of the bucket of keys, and returns
// the revision of the last key that remains.
//
// A key that has ever held a record goes with its whole history, since an earlier
// value would otherwise return. What clients have put beside the records stays.
func deleteRecords(keys *bbolt.Bucket) (last int64, err error) {
	ours := map[string]bool{}
	_ = keys.ForEach(func(_, value []byte) error { // It fails only if this function does.
		if record, ok := StoredRecord(value); ok {
			ours[string(RecordKey(record.MemberID))] = true
		}
		return nil
	})
	var revisions [][]byte
	_ = keys.ForEach(func(revision, value []byte) error {
		if ours[string(underRecordPrefix(value).GetKey())] {
			revisions = append(revisions, slices.Clone(revision))
		} else {
			last = mvcc.BytesToRev(revision).Main
		}
		return nil
	})
	for _, revision := range revisions {
		err = cmp.Or(err, keys.Delete(revision))
	}
	return last, err
}

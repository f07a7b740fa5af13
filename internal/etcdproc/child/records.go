package child

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
)

// Any client can write anything under the records' prefix, so it is never scanned.
// The child asks for the keys of the members that etcd lists or once listed. Their
// number does not depend on clients, and no other key is ever seen or deleted.

// records returns the records of the present and the former members. The caller
// holds m.sampling.
func (m *member) records(members []*membership.Member) []cluster.MemberRecord {
	var listed []cluster.ID
	for _, entry := range members {
		listed = append(listed, cluster.ID(entry.ID))
	}
	if !slices.Equal(listed, m.listed) {
		m.listed = listed
		m.readRemoved()
	}
	ids := slices.Concat(m.listed, m.removed)
	slices.Sort(ids)
	return m.cache.read(m.server.KV(), slices.Compact(ids))
}

// readRemoved reads the IDs that etcd has removed. The caller holds m.sampling.
func (m *member) readRemoved() {
	_, removed := schema.NewMembershipBackend(m.server.Logger(), m.server.Backend()).MustReadMembersFromBackend()
	m.removed = nil
	for id := range removed {
		m.removed = append(m.removed, cluster.ID(id))
	}
}

// withRecordOf adds the record of an ID that etcd never listed. There is one if a
// node has left before it was admitted.
func (m *member) withRecordOf(id cluster.ID, records []cluster.MemberRecord) []cluster.MemberRecord {
	if _, found := cluster.FindRecord(records, id); found || id == 0 {
		return records
	}
	var extra []cluster.MemberRecord
	m.useBackend(func() { extra = new(recordCache).read(m.server.KV(), []cluster.ID{id}) })
	return slices.Concat(records, extra)
}

func (m *member) putRecord(ctx context.Context, record cluster.MemberRecord) error {
	key := etcdfile.RecordKey(record.MemberID)
	value, err := json.Marshal(record)
	if err != nil {
		return err
	}
	// The leader would find such a record missing, and write it again without end.
	if _, readable := etcdfile.ParseRecord(key, value); !readable {
		return fmt.Errorf("the record of member %s is not valid", record.MemberID)
	}
	_, err = m.server.Put(m.asRoot(ctx), &pb.PutRequest{Key: key, Value: value})
	return err
}

func (m *member) deleteRecord(ctx context.Context, id cluster.ID) error {
	if id == 0 {
		return errors.New("the call names no member")
	}
	_, err := m.server.DeleteRange(m.asRoot(ctx), &pb.DeleteRangeRequest{Key: etcdfile.RecordKey(id)})
	return err
}

// recordCache reads records from the store directly, which `auth enable` does not
// restrict. It reads a value only when that has changed, since it may be huge.
type recordCache struct {
	// records is the last result. It holds for these IDs at this revision of the store.
	records  []cluster.MemberRecord
	ids      []cluster.ID
	revision int64

	values map[cluster.ID]cachedValue
}

// cachedValue is what one key held when it was last written.
type cachedValue struct {
	modRevision int64
	record      cluster.MemberRecord
	valid       bool
}

func (c *recordCache) read(store mvcc.KV, ids []cluster.ID) []cluster.MemberRecord {
	revision := store.Rev()
	if revision == c.revision && slices.Equal(ids, c.ids) {
		return c.records
	}
	var records []cluster.MemberRecord
	values := make(map[cluster.ID]cachedValue, len(ids))
	for _, id := range ids {
		value := c.current(store, id)
		values[id] = value
		if value.valid {
			records = append(records, value.record)
		}
	}
	*c = recordCache{records: records, ids: ids, revision: revision, values: values}
	return records
}

func (c *recordCache) current(store mvcc.KV, id cluster.ID) cachedValue {
	key := etcdfile.RecordKey(id)
	indexed := get(store, key, mvcc.RangeOptions{FastKeysOnly: true}) // This reads only etcd's index, in memory.
	if indexed == nil {
		return cachedValue{}
	}
	if known := c.values[id]; known.modRevision == indexed.GetModRevision() {
		return known
	}
	stored := get(store, key, mvcc.RangeOptions{})
	record, valid := etcdfile.ParseRecord(key, stored.GetValue())
	return cachedValue{modRevision: stored.GetModRevision(), record: record, valid: valid}
}

// get returns nil for a key that is not there. A read of the latest revision cannot fail.
func get(store mvcc.KV, key []byte, options mvcc.RangeOptions) *mvccpb.KeyValue {
	found, err := store.Range(context.Background(), key, nil, options)
	if err != nil || len(found.KVs) == 0 {
		return nil
	}
	return found.KVs[0]
}

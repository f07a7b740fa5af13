package child

import (
	"context"
	"encoding/json"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// records reads the store directly, which `auth enable` does not restrict.
func (m *member) records() []cluster.NodeRecord {
	end := clientv3.GetPrefixRangeEnd(RecordKeyPrefix)
	found, err := m.server.KV().Range(context.Background(), []byte(RecordKeyPrefix), []byte(end), mvcc.RangeOptions{Limit: 4096})
	if err != nil {
		return nil
	}
	var records []cluster.NodeRecord
	var newest int64
	for _, kv := range found.KVs {
		newest = max(newest, kv.GetModRevision())
	}
	if m.parsed.count == len(found.KVs) && m.parsed.newest == newest {
		return m.parsed.records
	}
	for _, kv := range found.KVs {
		if record, ok := ParseRecord(kv.GetKey(), kv.GetValue()); ok {
			records = append(records, record)
		}
	}
	m.parsed = parsedRecords{records, len(found.KVs), newest}
	return records
}

// parsedRecords is the last result of records, and what any change would alter.
type parsedRecords struct {
	records []cluster.NodeRecord
	count   int
	newest  int64
}

// ParseRecord decodes a stored record. Any client can write one, so a record
// that does not look like the supervisor's own counts as missing.
func ParseRecord(key, value []byte) (record cluster.NodeRecord, ok bool) {
	ok = len(value) < 1024 && json.Unmarshal(value, &record) == nil &&
		string(key) == RecordKeyPrefix+record.MemberID.String() && cluster.CheckName(record.Name) == nil &&
		(record.SupervisorURL == "" || cluster.CheckURL(record.SupervisorURL) == nil)
	return record, ok
}

// RosterOf joins etcd's members, which are ordered by ID, with their records.
func RosterOf(members []*membership.Member, records []cluster.NodeRecord) cluster.Roster {
	var roster cluster.Roster
	for _, e := range members {
		m := cluster.Member{ID: cluster.ID(e.ID), Name: e.Name, Learner: e.IsLearner}
		if len(e.PeerURLs) > 0 {
			m.PeerURL = e.PeerURLs[0]
		}
		if len(e.ClientURLs) > 0 {
			m.ClientURL = e.ClientURLs[0]
		}
		if i := slices.IndexFunc(records, func(r cluster.NodeRecord) bool { return r.MemberID == m.ID }); i >= 0 {
			m.NodeID, m.SupervisorURL = records[i].NodeID, records[i].SupervisorURL
		}
		roster = append(roster, m)
	}
	return roster
}

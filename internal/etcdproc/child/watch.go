package child

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

const (
	// sampleGap spaces the samples while entries are being applied.
	sampleGap = 10 * time.Millisecond
	// sampleEvery catches what has no event. It must be well under the election
	// timeout, after which raft clears the flags that say who has answered.
	sampleEvery = 300 * time.Millisecond
	// readTimeout is how long a quorum may take before it counts as lost.
	readTimeout = 1500 * time.Millisecond
)

var errNoLeader = errors.New("etcdserver: no leader")

// watch keeps the reporter current. etcd has no event for a membership change,
// but every one is an applied entry.
func (m *member) watch(ctx context.Context) {
	recheck := make(chan struct{}, 1)
	go m.watchQuorum(ctx, recheck)
	go m.republish(ctx)
	answered := map[cluster.ID]time.Time{}
	ready := m.server.ReadyNotify()
	tick := time.NewTicker(sampleEvery)
	defer tick.Stop()
	for {
		applied, leaderChanged := m.server.ApplyWait(m.server.AppliedIndex()+1), m.server.LeaderChangedNotify()
		m.router.apply()
		active, connected := m.contacts(answered)
		if status := m.sample(func(s *cluster.EtcdStatus) { s.Active, s.Connected = active, connected }); !status.Quorum && status.Leader != 0 {
			select {
			case recheck <- struct{}{}:
			default:
			}
		}
		if !sleep(ctx, sampleGap) {
			return
		}
		select {
		case <-applied:
		case <-leaderChanged:
		case <-ready:
			ready = nil
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// watchQuorum makes a linearizable read each second. It costs no disk write.
func (m *member) watchQuorum(ctx context.Context, recheck <-chan struct{}) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		readCtx, cancel := context.WithTimeout(ctx, readTimeout)
		err := m.confirm(readCtx)
		cancel()
		m.sample(func(s *cluster.EtcdStatus) {
			if s.Quorum, s.QuorumError = err == nil, ""; err != nil {
				s.QuorumError = err.Error()
			}
		})
		select {
		case <-recheck:
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// confirm returns once a quorum has named its commit index and this member has
// applied that far. It works on learners and needs no credentials.
func (m *member) confirm(ctx context.Context) error {
	for {
		if m.server.Lead() == 0 {
			return errNoLeader
		}
		if err := m.server.LinearizableReadNotify(ctx); err == nil || !sleep(ctx, time.Millisecond) {
			return err
		}
	}
}

// sample reads etcd's state, lets also add to it, and reports the result.
// Samples take turns, so that an older one never overwrites a newer.
func (m *member) sample(also func(*cluster.EtcdStatus)) cluster.EtcdStatus {
	m.sampling.Lock()
	defer m.sampling.Unlock()
	select {
	case <-m.server.StoppingNotify(): // The backend is about to close.
		return cluster.EtcdStatus{}
	default:
	}
	records := m.records()
	members := RosterOf(m.server.Cluster().Members(), records)
	gauges, alarms := m.gauges(), m.alarms()
	term := m.raft.Status().GetTerm()
	return m.out.update(func(s *cluster.EtcdStatus) {
		if also != nil {
			also(s)
		}
		s.State, s.Ready, s.Leader = cluster.EtcdRunning, m.isReady(), cluster.ID(m.server.Lead())
		s.ClusterID, s.MemberID, s.Term = cluster.ID(m.server.Cluster().ID()), cluster.ID(m.server.MemberID()), term
		s.Members, s.Records, s.EtcdGauges, s.Alarms = members, records, gauges, alarms
		if s.Leader == 0 {
			s.Quorum, s.QuorumError = false, errNoLeader.Error()
		}
	})
}

func (m *member) isReady() bool {
	select {
	case <-m.server.ReadyNotify():
		return true
	default:
		return false
	}
}

// contacts says who has lately answered this leader, and who has a stream open.
func (m *member) contacts(answered map[cluster.ID]time.Time) (active, connected []cluster.ID) {
	now, progress := time.Now(), m.raft.Status().Progress
	for _, other := range m.server.Cluster().Members() {
		id := cluster.ID(other.ID)
		if m.transport.ActiveSince(other.ID).IsZero() {
			continue
		}
		connected = append(connected, id)
		if progress[uint64(id)].RecentActive {
			answered[id] = now
		}
		if now.Sub(answered[id]) < m.server.Cfg.ElectionTimeout() {
			active = append(active, id)
		}
	}
	return active, connected
}

// records reads the store directly, which `auth enable` does not restrict.
func (m *member) records() []cluster.NodeRecord {
	end := clientv3.GetPrefixRangeEnd(RecordKeyPrefix)
	found, err := m.server.KV().Range(context.Background(), []byte(RecordKeyPrefix), []byte(end), mvcc.RangeOptions{Limit: 4096})
	if err != nil {
		return nil
	}
	var records []cluster.NodeRecord
	for _, kv := range found.KVs {
		if record, ok := ParseRecord(kv.GetKey(), kv.GetValue()); ok {
			records = append(records, record)
		}
	}
	return records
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

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

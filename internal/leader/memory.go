package leader

import (
	"maps"
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// rewriteAfter paces the writes that a full database refuses.
const rewriteAfter = 5 * time.Second

// memory is what a leader knows beyond etcd. Losing it only delays an eviction,
// or lets a removal count as one.
type memory struct {
	cluster cluster.ID
	term    uint64
	heard   map[cluster.ID]time.Time
	// unwritten are the records that etcd has not taken yet.
	unwritten map[cluster.ID]cluster.MemberRecord
	retryAt   time.Time
}

func newMemory() memory {
	return memory{heard: map[cluster.ID]time.Time{}, unwritten: map[cluster.ID]cluster.MemberRecord{}}
}

// listen notes who is in touch and returns how long the others have been silent.
// Silence counts from the start of this leader's term at the earliest.
func (m *memory) listen(now time.Time, view cluster.View, near wire.PeerView) map[cluster.ID]time.Duration {
	m.enter(view.EtcdStatus)
	maps.DeleteFunc(m.heard, func(id cluster.ID, _ time.Time) bool { return !view.Members.Has(id) })
	silent := make(map[cluster.ID]time.Duration, len(view.Members))
	for _, member := range view.Members {
		_, known := m.heard[member.ID]
		if _, calls := near.NodeOf(view.ClusterID, member); calls || !known || slices.Contains(view.Active, member.ID) {
			m.heard[member.ID] = now
		}
		silent[member.ID] = now.Sub(m.heard[member.ID])
	}
	return silent
}

// enter forgets, in a new term, all that another leader may have overtaken. That
// a former member was removed for good cannot be. A report from an earlier term is
// stale, and changes nothing.
func (m *memory) enter(status cluster.EtcdStatus) {
	if m.cluster != status.ClusterID {
		*m = newMemory()
		m.cluster = status.ClusterID
	}
	if m.term < status.Term {
		m.term = status.Term
		clear(m.heard)
		maps.DeleteFunc(m.unwritten, func(id cluster.ID, r cluster.MemberRecord) bool {
			return r.Departure != cluster.DepartureRemoved || status.Members.Has(id)
		})
	}
}

func (m *memory) wrote(r cluster.MemberRecord, err error, now time.Time) {
	if delete(m.unwritten, r.MemberID); err != nil {
		m.unwritten[r.MemberID], m.retryAt = r, now.Add(rewriteAfter)
	}
}

func (m *memory) forgot(id cluster.ID) { delete(m.unwritten, id) }

// overlay returns the records as they would be had every write succeeded.
func (m *memory) overlay(stored []cluster.MemberRecord) []cluster.MemberRecord {
	if len(m.unwritten) == 0 {
		return stored
	}
	records := slices.DeleteFunc(slices.Clone(stored), func(r cluster.MemberRecord) bool {
		_, newer := m.unwritten[r.MemberID]
		return newer
	})
	for _, id := range slices.Sorted(maps.Keys(m.unwritten)) {
		records = append(records, m.unwritten[id])
	}
	return records
}

// flush tries the unwritten records again, until one fails.
func (m *memory) flush(now time.Time, status cluster.EtcdStatus, write func(cluster.MemberRecord) error) {
	m.enter(status)
	for _, r := range m.overlay(nil) {
		if now.Before(m.retryAt) {
			return
		}
		m.wrote(r, write(r), now)
	}
}

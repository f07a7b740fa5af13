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

// memory is what a leader knows beyond etcd. Losing it is safe: that only delays an eviction, or lets a removal count
// as an eviction.
type memory struct {
	clusterID cluster.ID
	term      uint64
	// lastHeard is when each listed member was last in touch.
	lastHeard map[cluster.ID]time.Time
	// unwritten are the records that etcd has not taken yet. They are tried again from retryAt on.
	unwritten map[cluster.ID]cluster.MemberRecord
	retryAt   time.Time
}

func newMemory() memory {
	return memory{lastHeard: map[cluster.ID]time.Time{}, unwritten: map[cluster.ID]cluster.MemberRecord{}}
}

// listen notes which members are in touch, on the API or on raft, and returns how long each has been silent. Silence
// counts from the start of this leader's term at the earliest, so a new leader evicts nobody at once.
func (m *memory) listen(now time.Time, view cluster.View, peers wire.PeerView) map[cluster.ID]time.Duration {
	m.enterTerm(view.EtcdStatus)
	maps.DeleteFunc(m.lastHeard, func(id cluster.ID, _ time.Time) bool { return !view.Members.Has(id) })

	silent := make(map[cluster.ID]time.Duration, len(view.Members))
	for _, member := range view.Members {
		_, seenBefore := m.lastHeard[member.ID]
		_, onAPI := peers.NodeOf(view.ClusterID, member)
		onRaft := slices.Contains(view.Active, member.ID)
		if !seenBefore || onAPI || onRaft {
			m.lastHeard[member.ID] = now
		}
		silent[member.ID] = now.Sub(m.lastHeard[member.ID])
	}
	return silent
}

// enterTerm forgets, in a new term, all that another leader may have changed meanwhile. It keeps the records of
// removals that have taken effect, since no leader can undo one. A status from an earlier term is stale, and changes
// nothing.
func (m *memory) enterTerm(status cluster.EtcdStatus) {
	if m.clusterID != status.ClusterID {
		*m = newMemory()
		m.clusterID = status.ClusterID
	}
	if status.Term <= m.term {
		return
	}
	m.term = status.Term
	clear(m.lastHeard)
	maps.DeleteFunc(m.unwritten, func(id cluster.ID, record cluster.MemberRecord) bool {
		removedForGood := record.Departure == cluster.DepartureRemoved && !status.Members.Has(id)
		return !removedForGood
	})
}

// wrote notes the result of an attempt to write a record.
func (m *memory) wrote(record cluster.MemberRecord, err error, now time.Time) {
	if err == nil {
		delete(m.unwritten, record.MemberID)
		return
	}
	m.unwritten[record.MemberID] = record
	m.retryAt = now.Add(rewriteAfter)
}

// forgot notes that a record was deleted.
func (m *memory) forgot(id cluster.ID) { delete(m.unwritten, id) }

// overlay returns the records as they would be if every write had succeeded.
func (m *memory) overlay(stored []cluster.MemberRecord) []cluster.MemberRecord {
	if len(m.unwritten) == 0 {
		return stored
	}
	records := slices.DeleteFunc(slices.Clone(stored), func(record cluster.MemberRecord) bool {
		_, outdated := m.unwritten[record.MemberID]
		return outdated
	})
	for _, id := range slices.Sorted(maps.Keys(m.unwritten)) {
		records = append(records, m.unwritten[id])
	}
	return records
}

// flush tries to write the unwritten records, until one fails.
func (m *memory) flush(now time.Time, status cluster.EtcdStatus, write func(cluster.MemberRecord) error) {
	m.enterTerm(status)
	for _, record := range m.overlay(nil) {
		if now.Before(m.retryAt) {
			return
		}
		err := write(record)
		m.wrote(record, err, now)
	}
}

package leader

import (
	"errors"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// The child's last report may be older than the quorum read that a removal used.
func TestRemovalOnAFullDatabaseOutlivesAStaleReport(t *testing.T) {
	gone, now := cluster.Member{ID: 3, Name: "c"}, time.Now()
	stale := cluster.EtcdStatus{ClusterID: 1, Term: 2, Members: cluster.Members{gone}}
	fresh := stale
	fresh.Term++

	m := newMemory()
	m.enterTerm(fresh)
	m.wrote(gone.Record(cluster.DepartureRemoved), errFull, now)
	m.flush(now, stale, func(cluster.MemberRecord) error { return errFull })
	if records := m.overlay(nil); len(records) != 1 || records[0].Departure != cluster.DepartureRemoved {
		t.Fatalf("the leader remembers %v", records)
	}

	fresh.Term++
	m.enterTerm(fresh)
	if len(m.overlay(nil)) != 0 {
		t.Fatal("a removal that never committed outlives its term")
	}
}

var errFull = errors.New("mvcc: database space exceeded")

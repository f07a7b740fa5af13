package snapshot

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestRetentionTakesOnlyThisNodesScheduledSnapshots(t *testing.T) {
	self, day := wire.NodeStatus{Name: "db-1", ClusterID: 0xab}, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	on := func(n int) time.Time { return day.AddDate(0, 0, n) }
	// The newest was taken after the clock was set back.
	oldest, newest := nameFor(Scheduled, self, on(1)), nameFor(Scheduled, self, on(0))
	var entries []Entry
	for _, name := range []string{
		nameFor(Scheduled, self, on(2)), oldest, newest, nameFor(Manual, self, on(-1)), "copy-of-" + oldest,
		nameFor(Scheduled, wire.NodeStatus{Name: "db", ClusterID: 0xab}, on(-1)),
		nameFor(Scheduled, wire.NodeStatus{Name: "db-1-ab", ClusterID: 0xab}, on(-1)),
		nameFor(Scheduled, wire.NodeStatus{Name: "db-1", ClusterID: 0xabc}, on(-1)),
	} {
		e, ok := describe(name, name, 1, day)
		if !ok {
			t.Fatal("not listed:", name)
		}
		entries = append(entries, e)
	}
	if got := beyondRetention(entries, self, newest, 2); len(got) != 1 || got[0].Name != oldest {
		t.Errorf("pruned %v, want only %s", got, oldest)
	}
	got := beyondRetention(entries, self, newest, 1)
	if len(got) != 2 || slices.ContainsFunc(got, func(e Entry) bool { return e.Name == newest }) {
		t.Errorf("with a retention of 1, pruned %v", got)
	}
}

func TestFailedPruningIsAProblemUntilItSucceeds(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "snapshots")
	if err := os.WriteFile(folder, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	scheduler := Scheduler{Settings: new(config.Settings)}
	scheduler.Settings.Snapshots = config.Snapshots{Dir: folder, Schedule: cron.Every(time.Hour), Retention: 1}
	self := wire.LocalNode{NodeStatus: wire.NodeStatus{Name: "a", ClusterID: 1}}
	memory := &loopMemory{state: scheduleState{clusterID: 1, newest: Entry{CreatedAt: time.Now()}, mayPruneFolder: true}}
	scheduler.runRound(t.Context(), memory, self)
	p := scheduler.Problems()
	if len(p) != 1 || p[0].Reason != problem.SnapshotFailed ||
		!strings.Contains(p[0].Message, "prune") || !strings.Contains(p[0].Cause, "not a directory") {
		t.Fatalf("the problems are %+v", p)
	}
	// By the next try the newest snapshot is gone, so the one before it must stay.
	older := filepath.Join(folder, nameFor(Scheduled, self.NodeStatus, time.Now().Add(-time.Hour)))
	if err := errors.Join(os.Remove(folder), os.Mkdir(folder, 0o700), os.WriteFile(older, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for giveUp := time.Now().Add(time.Minute); len(scheduler.Problems()) > 0; time.Sleep(20 * time.Millisecond) {
		scheduler.runRound(t.Context(), memory, self)
		if time.Now().After(giveUp) {
			t.Fatalf("the problems stay %+v", scheduler.Problems())
		}
	}
	if _, err := os.Stat(older); err != nil {
		t.Error(err)
	}
}

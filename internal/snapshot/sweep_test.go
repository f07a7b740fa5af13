package snapshot

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestSweepTakesOnlyWhatACrashLeft(t *testing.T) {
	self := wire.NodeStatus{Name: "a", ClusterID: 1}
	otherNode := wire.NodeStatus{Name: "b", ClusterID: 1}
	otherCluster := wire.NodeStatus{Name: "a", ClusterID: 2}
	name := func(kind Kind, by wire.NodeStatus, second int64) string {
		return nameFor(kind, by, time.Unix(second, 0))
	}
	files := []struct {
		name      string
		old, goes bool
	}{
		{name: "." + name(Manual, self, 1) + ".123.partial", goes: true},
		{name: "." + name(Manual, self, 1) + KeysSuffix + "1234567890", goes: true},
		{name: name(Manual, self, 1) + KeysSuffix, goes: true},
		{name: name(Scheduled, self, 2) + KeysSuffix, goes: true},
		{name: "." + name(Scheduled, otherCluster, 3) + ".123.partial", old: true, goes: true},

		{name: name(Scheduled, self, 4)},
		{name: name(Scheduled, self, 4) + KeysSuffix},
		{name: "." + name(Scheduled, self, 4) + ".Xy12ab"},
		{name: "." + name(Scheduled, self, 4) + ".sha256"},
		{name: name(Scheduled, self, 9) + ".gz"},
		{name: name(Scheduled, self, 9) + KeysSuffix},
		{name: name(Manual, self, 5) + KeysSuffix},
		{name: name(Scheduled, otherCluster, 6) + KeysSuffix, old: true},
		{name: "." + name(Scheduled, otherCluster, 7) + ".123.partial"},
		{name: "." + name(Scheduled, otherNode, 8) + ".123.partial", old: true},
		{name: ".mine.db.123.partial", old: true},
	}
	folder := t.TempDir()
	for _, f := range files {
		path, modified := filepath.Join(folder, f.name), time.Now()
		if f.old {
			modified = modified.Add(-2 * abandonedAfter)
		}
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, modified, modified)); err != nil {
			t.Fatal(err)
		}
	}
	sweepFolder(folder, self)
	for _, f := range files {
		if _, err := os.Stat(filepath.Join(folder, f.name)); (err != nil) != f.goes {
			t.Errorf("%s: deleted is %t", f.name, err != nil)
		}
	}
}

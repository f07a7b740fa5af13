package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
)

func TestSnapshotsWaitForTheirDisk(t *testing.T) {
	s := newSite(t)
	link := filepath.Join(s.root, "backups")
	volume := filepath.Join(s.root, "volume")
	s.must(os.Symlink(volume, link))
	a := s.alone("--snapshot-schedule", "@every 1s", "--snapshot-dir", filepath.Join(link, "etcd"))

	a.waitProblem(problem.SnapshotFailed, "disk is not available", "is a link to "+volume)
	s.want(a.cli("snapshot", "save"), 1, "disk is not available")
	s.want(a.cli("snapshot", "list"), 1, "disk is not available")

	s.must(os.Mkdir(volume, 0o700))
	a.waitInfo("no problem", func(info api.Info) bool { return len(info.Problems) == 0 })
	s.want(a.cli("snapshot", "list"), 0, "scheduled-a-")
}

func TestSnapshotsOfALongNodeName(t *testing.T) {
	s := newSite(t)
	a := s.add("a", "--cluster-init", "--snapshot-schedule", "@every 1s", "--snapshot-retention", "1")
	a.Name = strings.Repeat("n", 253)
	a.start().waitVoter()
	manual := decode[snapshot.Saved](s, s.want(a.cli("snapshot", "save", "--output", "json"), 0).stdout).Location
	s.want(a.cli("snapshot", "verify", manual), 0, "the token opens its side file")
	s.eventually("retention", func() error {
		taken := a.countLog("saved a scheduled snapshot")
		kept := a.snapshots(func(e snapshot.Entry) bool { return e.Kind == snapshot.Scheduled })
		if taken < 2 || len(kept) != 1 {
			return fmt.Errorf("%d of %d are kept", len(kept), taken)
		}
		return nil
	})
}

func TestListOfManySnapshots(t *testing.T) {
	s := newSite(t)
	folder := s.TempDir()
	const count = 6000
	for i := range count {
		s.write(filepath.Join(folder, fmt.Sprintf("manual-node-%d-ffffffffffffffff-20260101T000000.000Z.db", i)), "")
	}
	a := s.alone("--snapshot-dir", folder)
	if listed := a.snapshots(func(snapshot.Entry) bool { return true }); len(listed) != count {
		t.Errorf("%d of %d are listed", len(listed), count)
	}
}

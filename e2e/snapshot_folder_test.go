package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestSnapshotsWaitForTheirDisk(t *testing.T) {
	s := newSite(t)
	link := filepath.Join(s.root, "backups")
	volume := filepath.Join(s.root, "volume")
	s.must(os.Symlink(volume, link))
	a := s.alone("--snapshot-schedule", "@every 1s", "--snapshot-dir", filepath.Join(link, "etcd"))

	a.waitProblem(cluster.SnapshotFailed, "its disk is not there", "is a link to "+volume)
	s.want(a.cli("snapshot", "save"), 1, "its disk is not there")
	s.want(a.cli("snapshot", "list"), 1, "its disk is not there")

	s.must(os.Mkdir(volume, 0o700))
	a.waitInfo("no problem", func(info cluster.Info) bool { return len(info.Problems) == 0 })
	s.want(a.cli("snapshot", "list"), 0, "scheduled-a-")
}

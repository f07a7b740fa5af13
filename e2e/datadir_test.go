package e2e

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/daemon"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

func TestDataDirIsReplacedUnderARunningNode(t *testing.T) {
	s := newSite(t)
	a := s.alone().fill(20).stop()
	wanted, ca := a.record(), s.read(a.Dir.TLS("ca.crt"))
	path := string(a.Dir)
	disk, hidden := path+"-disk", path+"-hidden"
	s.must(os.Rename(path, disk))

	// Without its disk the node founds an empty cluster. Then the disk appears at the
	// same path, as after a late mount.
	mistaken := a.start().waitVoter().record()
	a.Signal(syscall.SIGSTOP)
	s.must(errors.Join(os.Rename(path, hidden), os.Rename(disk, path)))
	a.Signal(syscall.SIGCONT)

	a.waitInfo("the disk's cluster", func(info api.Info) bool { return info.ClusterID == wanted.ClusterID })
	a.waitLog(`"reason":"DataDirUnavailable"`, path)
	a.wantSame(wanted.MemberID)
	wantKeys(20, a)
	if s.read(a.Dir.TLS("ca.crt")) != ca {
		t.Error("the disk's CA was replaced")
	}
	if kept := must(daemon.ReadStateFile(datadir.Dir(hidden))); kept.ClusterID != mistaken.ClusterID {
		t.Errorf("the covered directory now holds %+v", kept)
	}

	// Nor is an empty directory a reason to found a cluster.
	s.must(os.Rename(path, disk))
	a.waitFailure(problem.DataDirUnavailable, "became empty", wanted.ClusterID.String())
	a.Signal(syscall.SIGSTOP)
	s.must(errors.Join(os.RemoveAll(path), os.Rename(disk, path)))
	a.Signal(syscall.SIGCONT)
	wantKeys(20, a.waitVoter())
}

func TestDataDirIsALinkToAVolumeThatIsLate(t *testing.T) {
	s := newSite(t)
	a := s.alone().fill(20).stop()
	id := a.record().MemberID
	volume := filepath.Join(s.root, "volume")
	s.must(errors.Join(os.Rename(string(a.Dir), volume+"-late"), os.Symlink(volume, string(a.Dir))))
	s.want(a.cli("status"), 1, "DataDirUnavailable", "is a link to "+volume)
	s.want(a.cli("force-quorum", "--yes"), 1, "is a link to "+volume)

	for range 2 {
		a.stop().start()
		s.eventually("the API to say why it waits", func() error {
			resp, err := a.request(http.MethodGet, "/db/info", "", basic(secret))
			return errors.Join(err, containsAll(resp.body, `"reason":"DataDirUnavailable"`, volume))
		})
	}
	s.want(a.cli("wait", "--timeout", "1ms"), 1, "DataDirUnavailable")
	metrics := a.get("/metrics", basic(secret)).body
	s.must(containsAll(metrics, `problems{reason="DataDirUnavailable",severity="critical"} 1`))
	if ready, stranger := a.get("/readyz", nil), a.get("/db/info", nil); ready.code != 503 || stranger.code != 401 {
		t.Errorf("/readyz is %d, and /db/info without credentials %d", ready.code, stranger.code)
	}

	s.must(os.Rename(volume+"-late", volume))
	wantKeys(20, a.waitVoter())
	a.wantSame(id)
}

func TestAPlainEtcdsDirectoryIsRefused(t *testing.T) {
	s := newSite(t)
	for _, member := range []string{"member", "default/member"} {
		a := s.founder()
		s.must(os.MkdirAll(filepath.Join(string(a.Dir), member, "wal"), 0o755))
		s.want(s.supervisor(a.ServerArgs()...), 78, member+" is the data of a plain etcd", "snapshot restore")
		s.want(a.cli("config", "check", "--config", os.DevNull, "--cluster-init"), 78, "plain etcd")
		entries := must(os.ReadDir(string(a.Dir)))
		if len(entries) != 1 || must(os.Stat(string(a.Dir))).Mode().Perm() == 0o700 {
			t.Errorf("the directory was changed, and holds %v", entries)
		}
	}
}

// filesIn lists the files and links under a node's data directory, but for sockets.
func (n *node) filesIn() (names []string) {
	n.must(fs.WalkDir(os.DirFS(string(n.Dir)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Type() != fs.ModeSocket {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func TestPeoplesFilesOutlastAStartAndAPurge(t *testing.T) {
	s := newSite(t)
	elsewhere := t.TempDir()
	a := s.alone()
	b := s.joiner("b", a, "--snapshot-dir", "backups/etcd").start()
	c := s.joiner("c", a, "--snapshot-dir", elsewhere).start()
	s.waitFormed(a, b, c)
	theirs := []string{
		"backups/etcd/.download.partial",
		"backups/etcd/manual-other-1-20260101T000000.000Z.db",
		"backups/etcd/ssh",
		"backups/etcd/ssh.keys.age",
		"backups/notes.db",
		"pki/own.key",
		"recovery/old/etcd.db",
		"recovery/runbook.txt",
		"set-aside/my-auto-copy/db",
		"tls/own.crt",
	}
	abandoned := filepath.Join("recovery", datadir.NewStagingName(), "received")
	for _, name := range append(theirs, abandoned) {
		s.must(datadir.WriteFile(filepath.Join(string(b.Dir), name), []byte("text"), 0o600))
	}
	s.waitFormed(a, b.stop().start(), c)
	if slices.Contains(b.filesIn(), abandoned) {
		t.Error("what a recovery left was not swept")
	}

	s.want(b.cli("snapshot", "save"), 0)
	s.want(b.cli("snapshot", "save", "--out", filepath.Join(string(b.Dir), "backups/etcd/named")), 0)
	s.want(b.cli("leave", "--purge", "--yes"), 0, "deleted", "still holds backups, pki, recovery, set-aside, tls")
	left := slices.DeleteFunc(b.filesIn(), func(name string) bool { return name == "state.json" })
	if !slices.Equal(left, theirs) {
		t.Errorf("the purge left %v, want %v", left, theirs)
	}

	s.want(c.cli("snapshot", "save"), 0)
	s.want(c.cli("leave", "--purge", "--yes"), 0, "snapshots in "+elsewhere+" are kept")
	if kept := must(os.ReadDir(elsewhere)); len(kept) != 2 {
		t.Errorf("the snapshot-dir outside holds %v", kept)
	}
}

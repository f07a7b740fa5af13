package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
)

func TestCertIssueSparesForeignFiles(t *testing.T) {
	s := newSite(t)
	a := s.alone()
	folder := s.TempDir()
	ca := s.write(filepath.Join(folder, "ca.crt"), "kubeadm's")
	issue := []string{"cert", "issue", "app", "--role", "client", "--out", folder}

	s.want(a.cli(issue...), 1, ca, "--force")
	if len(must(os.ReadDir(folder))) != 1 || s.read(ca) != "kubeadm's" || a.countLog(`"issue-certificate"`) > 0 {
		t.Fatal("the refused command has changed something")
	}
	s.want(a.cli(append(issue, "--force")...), 0, ca+".replaced-1")
	if s.read(ca+".replaced-1") != "kubeadm's" || s.read(ca) != s.read(a.Dir.TLS("ca.crt")) {
		t.Fatal("ca.crt was not replaced, or not kept")
	}
	s.want(a.cli(append(issue, "--output", "json")...), 0, `"changed": false`)
}

func TestSnapshotSaveSparesForeignFiles(t *testing.T) {
	s := newSite(t)
	a := s.alone()
	out := s.write(filepath.Join(s.TempDir(), "notes"), "not a snapshot")
	s.want(a.cli("snapshot", "save", "--out", out), 1, "is not an etcd snapshot", "move away")
	if s.read(out) != "not a snapshot" || len(must(os.ReadDir(filepath.Dir(out)))) != 1 {
		t.Fatal("the refused command has changed something")
	}

	// An empty file is replaced, and then the snapshot in it.
	s.write(out, "")
	s.want(a.cli("snapshot", "save", "--out", out), 0)
	s.want(a.cli("snapshot", "save", "--out", out), 0)
	side := s.read(out + snapshot.KeysSuffix)

	a.wipe().start().waitVoter()
	kept := out + snapshot.KeysSuffix + ".replaced-1"
	s.want(a.cli("snapshot", "save", "--out", out), 0, kept)
	if s.read(kept) != side {
		t.Error("the former cluster's CAs are lost")
	}
}

package e2e

import (
	"os"
	"path/filepath"
	"testing"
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

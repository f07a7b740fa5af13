package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
)

// bootstrap runs the line of a script that restores before the service starts.
func (n *node) bootstrap(path string, args ...string) result {
	n.Helper()
	settings := n.ServerArgs()[1:]
	restore := []string{"snapshot", "restore", path, "--if-empty", "--token", secret, "--output", "json"}
	return n.supervisor(slices.Concat(restore, settings, args)...)
}

func TestBootstrapScriptMayRunAgainAndEverywhere(t *testing.T) {
	s := newSite(t)
	old := s.alone().fill(10)
	path := old.save()
	old.stop()
	nodes := s.defineEqual(2)
	a, b := nodes[0], nodes[1]
	const atOnce = "--founding-wait=0s"
	s.want(b.bootstrap(path, atOnce), 1, "nothing was restored", "restore on "+cluster.HostPort(a.URL()))
	s.want(a.bootstrap(path, atOnce), 0, `"changed": true`)
	a.start().waitVoter().fill(20)

	s.want(a.bootstrap(path), 0, `"changed": false`, "this node has cluster")
	s.want(a.bootstrap("/gone.db"), 0, `"changed": false`)
	s.want(b.bootstrap(path, atOnce), 0, `"changed": false`, "a cluster runs at "+a.URL())
	s.waitFormed(a, b.start())
	wantKeys(20, a, b)
}

func TestBootstrapScriptOnAReinstalledFounder(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(10)
	path := a.save()
	b.fill(20)
	s.want(a.stop().wipe().bootstrap(path), 0, `"changed": false`, "a cluster runs at")
	s.waitFormed(a.start(), b, c)
	wantKeys(20, a)
}

func TestRestoreTellsOfAgeLeasesAndQuota(t *testing.T) {
	s := newSite(t)
	a := s.alone().fill(10)
	client := a.etcd()
	leased := clientv3.WithLease(must(client.Grant(s.briefly(), 3600)).ID)
	must(client.Put(s.briefly(), "/k/lock", "before the lease"))
	must(client.Put(s.briefly(), "/k/freed", "x", leased))
	must(client.Put(s.briefly(), "/k/freed", "x"))
	must(client.Put(s.briefly(), "/k/lock", "x", leased))
	path := a.save()

	s.want(a.cli("snapshot", "restore", path), 2,
		"it was taken", " ago, at 20", "1 lease.", "Pause clients", "--drop-leases")
	foreign := s.write(filepath.Join(s.root, "foreign.db"), s.read(path))
	s.must(os.Chtimes(foreign, time.Time{}, time.Now().Add(-75*time.Hour)))
	small := s.add("small")
	s.want(small.cli("snapshot", "restore", foreign, "--etcd-arg", "quota-backend-bytes=9000"), 2,
		"its file was written 3 days ago", "exceeds this node's quota of 9.0 kB")

	r := a.restore(path, "--drop-leases")
	s.must(containsAll(strings.Join(r.Notes, " "), "Leases are left out"))
	client = a.etcd()
	left := must(client.Get(s.briefly(), "/k/", clientv3.WithPrefix())).Kvs
	leases := must(client.Leases(s.briefly())).Leases
	if len(leases) > 0 || len(left) != 1 || string(left[0].Key) != "/k/freed" {
		t.Errorf("it has the leases %v and the keys %v", leases, left)
	}
	wantKeys(10, a)
	report := s.want(a.cli("snapshot", "verify", path, "--output", "json"), 0).stdout
	if verified := decode[snapshot.Verified](s, report); verified.Leases != 1 {
		t.Errorf("verify says %+v", verified)
	}
}

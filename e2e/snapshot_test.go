package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	etcdsnapshot "go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

// alone brings up a cluster of one.
func (s *site) alone(args ...string) *node {
	s.Helper()
	a := s.add("a", args...)
	listEachOther([]*node{a})
	return a.start().waitVoter()
}

// formEqual brings up a cluster from initial-servers, and writes keys to it.
func (s *site) formEqual(count, keys int, args ...string) []*node {
	s.Helper()
	nodes := s.defineEqual(count)
	for _, n := range nodes {
		n.Args = append(n.Args, args...)
	}
	startAll(nodes...)
	s.waitFormed(nodes...)
	s.waitRecords(nodes[0], int64(count))
	nodes[0].fill(keys)
	return nodes
}

// save takes a snapshot outside the data directory.
func (n *node) save() string {
	n.Helper()
	path := filepath.Join(n.TempDir(), "etcd.db")
	n.want(n.cli("snapshot", "save", "--out", path), 0, "saved "+path)
	return path
}

func (n *node) snapshots(keep func(snapshot.Entry) bool) (names []string) {
	n.Helper()
	listed := n.want(n.cli("snapshot", "list", "--output", "json"), 0)
	for _, e := range decode[snapshot.Listing](n.site, listed.stdout).Snapshots {
		if keep(e) {
			names = append(names, e.Location)
		}
	}
	return names
}

func (n *node) scheduled(clusterID cluster.ID, prefix string) []string {
	n.Helper()
	return n.snapshots(func(e snapshot.Entry) bool {
		return e.Kind == snapshot.Scheduled && e.Node == n.Name && e.ClusterID == clusterID &&
			strings.HasPrefix(e.Location, prefix)
	})
}

// waitPruned waits until retention has dropped a snapshot, and keeps just two.
func (n *node) waitPruned(prefix string) {
	n.Helper()
	id, first := n.record().ClusterID, ""
	n.eventually("retention", func() error {
		kept := n.scheduled(id, prefix)
		if first == "" && len(kept) > 0 {
			first = kept[0]
		}
		if len(kept) != 2 || kept[0] == first {
			return fmt.Errorf("there are %v", kept)
		}
		return nil
	})
}

func TestScheduledSnapshots(t *testing.T) {
	s := newSite(t)
	folder := filepath.Join(s.root, "shared")
	a := s.alone("--snapshot-schedule", "@every 1s", "--snapshot-retention", "2", "--snapshot-dir", folder).fill(20)
	saved := s.want(a.cli("snapshot", "save", "--output", "json"), 0, `"changed": true`)
	manual := decode[snapshot.Saved](s, saved.stdout).Location
	first := a.record().ClusterID
	neighbour := s.write(filepath.Join(folder, "scheduled-b-"+first.String()+"-20260101T000000.000Z.db"), "another node's")
	a.waitPruned(folder)
	s.must(containsAll(a.get("/metrics", basic(secret)).body,
		"\netcd_supervisor_snapshot_age_seconds ", "\netcd_supervisor_snapshot_due_timestamp_seconds "))
	s.must(containsAll(a.get("/v1/snapshots", basic(secret)).body, filepath.Base(manual)))

	// Reimaged, the node founds an empty cluster, whose snapshots push out no others.
	a.stop()
	good := slices.DeleteFunc(must(filepath.Glob(folder+"/*.db")), func(path string) bool { return path == neighbour })
	a.wipe().start().waitVoter().waitPruned(folder)
	for _, path := range good {
		s.want(a.cli("snapshot", "verify", path), 0, "is valid", "the token opens its side file")
	}
	s.read(neighbour)

	restored := etcdsnapshot.RestoreConfig{
		SnapshotPath:   manual,
		Name:           "x",
		OutputDataDir:  filepath.Join(s.root, "etcdutl"),
		PeerURLs:       []string{a.PeerURL()},
		InitialCluster: "x=" + a.PeerURL(),
	}
	s.must(etcdsnapshot.NewV3(zap.NewNop()).Restore(restored))
	side := s.read(manual + snapshot.KeysSuffix)
	if !strings.HasPrefix(side, "age-encryption.org/v1\n-> scrypt") || strings.Contains(side, secret) {
		t.Error("the side file is not encrypted with age")
	}
}

func TestMissedSnapshotIsMadeUp(t *testing.T) {
	s := newSite(t)
	a := s.alone("--snapshot-schedule", "@every 6h")
	id := a.record().ClusterID
	// Before the first snapshot, and after one.
	for i, later := range []string{"7h", "14h"} {
		a.stop().startWith(testhook.EnvClock + "=" + later).waitVoter()
		s.eventually("the missed run", func() error {
			if taken := a.scheduled(id, ""); len(taken) != i+1 {
				return fmt.Errorf("there are %v", taken)
			}
			return nil
		})
	}
	listed := s.want(a.stop().cli("snapshot", "list"), 0).stdout
	if strings.Count(listed, a.Dir.Snapshots(datadir.DefaultSnapshots)) != 2 {
		t.Error("with the daemon down, the list is", listed)
	}
}

func TestFailingSnapshotsLeaveEtcdAlone(t *testing.T) {
	s := newSite(t)
	blocked := s.write(filepath.Join(s.root, "blocked"), "a file in the folder's place")
	a := s.alone("--snapshot-schedule", "@every 1s", "--snapshot-dir", blocked)
	a.waitProblem(problem.SnapshotFailed, blocked, "not a directory")
	s.want(a.cli("snapshot", "save"), 1, "cannot save a snapshot")
	s.want(a.cli("status"), 0, "SnapshotFailed (warning")
	wantKeys(0, a)
	s.must(os.Remove(blocked))
	a.waitInfo("no problem", func(info api.Info) bool { return len(info.Problems) == 0 })
	if a.countLog("etcd stopped") > 0 {
		t.Error("etcd was disturbed")
	}
}

func TestSweepSnapshot(t *testing.T) {
	t.Parallel()
	for _, point := range []string{
		"write:snapshot-keys:before#2",
		"write:snapshot-keys:after#2",
		"move:snapshot:after#2",
		"prune:after#1",
	} {
		t.Run(point, func(t *testing.T) {
			s := newSite(t)
			a := s.defineEqual(1)[0]
			a.Args = append(a.Args, "--snapshot-schedule", "@every 1s", "--snapshot-retention", "1")
			a.startWith(testhook.EnvCrash + "=" + point).waitExit()
			folder := a.Dir.Snapshots(datadir.DefaultSnapshots)
			left := must(filepath.Glob(folder + "/[^.]*.db"))
			if len(left) == 0 {
				t.Fatal("no snapshot is left")
			}
			for _, path := range left {
				s.want(a.cli("snapshot", "verify", path), 0, "the token opens its side file")
			}
			a.start()
			s.eventually("the leftovers to go", func() error {
				files := must(os.ReadDir(folder))
				if len(files) != 2 || slices.Contains(left, filepath.Join(folder, files[0].Name())) {
					return errors.New(fmt.Sprint(files))
				}
				return nil
			})
		})
	}
}

//go:build system

package e2e

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/daemon"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// mount covers a folder with another, as a disk would, until unmount is called.
func (s *site) mount(disk, at string) (unmount func()) {
	s.Helper()
	s.must(syscall.Mount(disk, at, "", syscall.MS_BIND, ""))
	unmount = func() { _ = syscall.Unmount(at, syscall.MNT_DETACH) }
	s.Cleanup(unmount)
	return unmount
}

// takeDiskOut leaves an empty mount point in the place of a node's data.
func (n *node) takeDiskOut() (disk string) {
	disk = string(n.Dir) + "-disk"
	n.must(errors.Join(os.Rename(string(n.Dir), disk), os.Mkdir(string(n.Dir), 0o755)))
	return disk
}

func TestSystemDisksAreMountedLate(t *testing.T) {
	s := newSite(t)
	// With this lifetime the nodes go through their keys' files every second.
	nodes := s.formEqual(3, 50, "--node-cert-lifetime", "20s")
	clusterID, token := nodes[0].record().ClusterID, s.read(nodes[0].Dir.Token())
	stopAll(nodes...)
	var disks []string
	for _, n := range nodes {
		disks = append(disks, n.takeDiskOut())
	}
	startAll(nodes...)
	s.waitFormed(nodes...)

	for i, n := range nodes {
		s.mount(disks[i], string(n.Dir))
	}
	for _, n := range nodes {
		n.waitInfo("the disks' cluster", func(info api.Info) bool { return info.ClusterID == clusterID })
		if s.read(n.Dir.Token()) != token || len(n.setAside()) > 0 {
			t.Errorf("%s has replaced its token or its data", n.Name)
		}
	}
	wantKeys(50, nodes...)
}

func TestSystemDiskGoesAndReturns(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(50)
	id, disk := c.stop().record().MemberID, c.takeDiskOut()
	unmount := s.mount(disk, string(c.Dir))
	s.waitFormed(a, b, c.start())

	unmount()
	s.eventually("status to say why", func() error {
		return containsAll(c.cli("status").stdout, "DataDirUnavailable", "no longer mounted")
	})
	a.waitProblem(problem.MemberUnreachable, "c (")
	s.want(c.cli("snapshot", "restore", a.save(), "--yes", "--token", secret), 1, "no longer mounted")
	if entries := must(os.ReadDir(string(c.Dir))); len(entries) > 0 {
		t.Errorf("it has written %v into the mount point", entries)
	}

	s.mount(disk, string(c.Dir))
	s.waitFormed(a, b, c)
	c.wantSame(id)
}

func TestSystemWaitsForTheMountInFstab(t *testing.T) {
	m := newSite(t).newMachine()
	m.run("dpkg -i /dist/etcd-supervisor_0.0.1_" + runtime.GOARCH + ".deb")
	// The sandbox binds /srv/etcd onto itself, which must not pass for its disk.
	m.run(`install -d -o etcd-supervisor /srv/etcd; mkdir /etc/systemd/system/etcd-supervisor.service.d
		echo "tmpfs /srv/etcd tmpfs noauto,uid=$(id -u etcd-supervisor) 0 0" >> /etc/fstab
		printf '[Service]\nReadWritePaths=/srv/etcd\n' > /etc/systemd/system/etcd-supervisor.service.d/disk.conf
		printf 'node-ip: 127.0.0.1\ncluster-init: true\ndata-dir: /srv/etcd\n' >> /etc/etcd-supervisor/config.yaml
		systemctl daemon-reload; systemctl start etcd-supervisor`)
	m.waitProperty("StatusText", "DataDirUnavailable: /etc/fstab says that a disk belongs at /srv/etcd")
	m.want(m.try("supervisor status"), 1, "DataDirUnavailable", "mount it")
	if left := m.run("ls -A /srv/etcd"); left != "" {
		t.Fatalf("it has written %s into the mount point", left)
	}
	pid := m.property("MainPID")
	m.run("mount /srv/etcd; supervisor wait --timeout 1m")
	if m.property("MainPID") != pid {
		t.Error("it took a restart")
	}

	// With the recipe in the docs, systemd mounts the disk first.
	m.run(`systemctl stop etcd-supervisor; umount /srv/etcd
		printf '[Unit]\nRequiresMountsFor=/srv/etcd\n' >> /etc/systemd/system/etcd-supervisor.service.d/disk.conf
		systemctl daemon-reload; systemctl start etcd-supervisor; supervisor wait --timeout 1m`)
}

// mountHanging covers a folder with a file system whose server never answers, until end is called.
func (s *site) mountHanging(folder string) (end func()) {
	s.Helper()
	server := must(syscall.Open("/dev/fuse", syscall.O_RDWR|syscall.O_CLOEXEC, 0))
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", server)
	s.must(syscall.Mount("silent", folder, "fuse", 0, options))
	end = sync.OnceFunc(func() {
		_ = syscall.Close(server)
		_ = syscall.Unmount(folder, syscall.MNT_DETACH)
	})
	s.Cleanup(end)
	return end
}

func TestSystemHungSnapshotFolder(t *testing.T) {
	s := newSite(t)
	folder := s.TempDir()
	a := s.alone("--snapshot-schedule", "@every 1s", "--snapshot-dir", folder)
	a.waitLog("saved a scheduled snapshot")

	end := s.mountHanging(folder)
	a.waitProblem(problem.SnapshotFailed, folder, "made no progress")
	s.want(a.cli("snapshot", "save"), 1, "made no progress")
	s.want(a.cli("snapshot", "list"), 1, "made no progress")
	wantKeys(10, a.fill(10))
	end()
	a.waitInfo("no problem", func(info api.Info) bool { return len(info.Problems) == 0 })

	// It stops and starts in spite of the folder.
	s.mountHanging(folder)
	a.waitProblem(problem.SnapshotFailed, "made no progress")
	wantKeys(10, a.stop().start().waitVoter())
}

func TestSystemDiskUncoversAnOlderCluster(t *testing.T) {
	s := newSite(t)
	a := s.alone().fill(50)
	disk := a.stop().takeDiskOut()
	a.start().waitVoter()
	unmount := s.mount(disk, string(a.Dir))
	wantKeys(50, a.waitCluster(disk))

	unmount()
	s.eventually("status to say why", func() error {
		return containsAll(a.cli("status").stdout, "DataDirUnavailable", "no longer mounted")
	})
	s.mount(disk, string(a.Dir))
	wantKeys(50, a.waitCluster(disk))
}

func TestSystemWrongDiskIsTakenAwayAgain(t *testing.T) {
	s := newSite(t)
	a := s.alone().fill(50)
	unmount := s.mount(s.TempDir(), string(a.Dir))
	a.waitFailure(problem.DataDirUnavailable, "became empty")
	unmount()
	wantKeys(50, a.waitVoter())
}

// waitCluster waits until the node serves the cluster that is on a disk.
func (n *node) waitCluster(disk string) *node {
	n.Helper()
	id := must(daemon.ReadStateFile(datadir.Dir(disk))).ClusterID
	n.waitInfo("the disk's cluster", func(info api.Info) bool { return info.ClusterID == id })
	return n
}

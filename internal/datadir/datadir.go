// Package datadir owns the layout of the data directory, its lock, the one
// durable write, and setting data aside.
//
// Every change it makes is atomic and on disk when the call returns: after a
// crash a file or directory is either as before or as after.
package datadir

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Dir is the absolute path of a data directory, or the pinned name of one that
// this process has locked.
type Dir string

func (d Dir) join(parts ...string) string {
	return filepath.Join(append([]string{string(d)}, parts...)...)
}

// State is the join loop's record.
func (d Dir) State() string { return d.join("state.json") }

// Token holds the full token.
func (d Dir) Token() string { return d.join("token") }

// Etcd is etcd's own data directory.
func (d Dir) Etcd() string { return d.join("etcd") }

// EtcdStaging is where a joiner's empty log is made, before it becomes Etcd.
func (d Dir) EtcdStaging() string { return d.join("etcd.new") }

// TLS is a file for applications. People mount this folder into pods, so no CA
// key may be in it.
func (d Dir) TLS(name string) string { return d.join("tls", name) }

// PKI is a file that only the supervisor and its child read.
func (d Dir) PKI(name string) string { return d.join("pki", name) }

// SetAsideRoot holds the data that this node has given up.
func (d Dir) SetAsideRoot() string { return d.join("set-aside") }

// Recovery is a folder in which a recovery builds a cluster aside.
func (d Dir) Recovery(folder string) string { return d.join("recovery", folder) }

// Snapshots resolves the setting snapshot-dir, which may be relative.
func (d Dir) Snapshots(setting string) string {
	if filepath.IsAbs(setting) {
		return filepath.Clean(setting)
	}
	return d.join(setting)
}

// DefaultSnapshots is the default of snapshot-dir.
const DefaultSnapshots = "snapshots/"

// APISocket is where commands find the daemon.
func (d Dir) APISocket() string { return d.join("supervisor.sock") }

// ChildSocket is where the daemon finds its child.
func (d Dir) ChildSocket() string { return d.join("child.sock") }

// CheckLayout refuses an etcd directory that cannot be renamed whole, which is
// how data is put in place and set aside.
func (d Dir) CheckLayout() error {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, d.Etcd(), unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &st) == nil &&
		(st.Mode&unix.S_IFMT != unix.S_IFDIR || st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0) {
		return fmt.Errorf("%s must be a plain directory, not a link or a mount point; to give etcd its own disk, put all of %s on it", Readable(d.Etcd()), d)
	}
	return nil
}

// CheckForeign refuses a directory that holds a plain etcd's data. Whoever points
// a new node at it expects that data to be served, and would get an empty cluster.
func (d Dir) CheckForeign() error {
	// Debian keeps a member in default/, and etcd itself in NAME.etcd/.
	candidates := []string{string(d)}
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		folder := d.join(entry.Name())
		if folder != d.Etcd() && folder != d.EtcdStaging() {
			candidates = append(candidates, folder)
		}
	}
	for _, folder := range candidates {
		member := filepath.Join(folder, "member")
		if isFolder(filepath.Join(member, "wal")) || isFolder(filepath.Join(member, "snap")) {
			return fmt.Errorf("%s is the data of a plain etcd, which this node would not serve. "+
				"Give the node a data-dir of its own. To bring the data along, take `etcdctl snapshot save FILE` "+
				"and run `supervisor snapshot restore FILE` before the first start", Readable(member))
		}
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

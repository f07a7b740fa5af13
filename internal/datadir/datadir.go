// Package datadir owns the layout of the data directory, its lock, the one
// durable write, and setting data aside.
//
// Every change it makes is atomic and on disk when the call returns: after a
// crash a file or directory is either as before or as after.
package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// Dir is the absolute path of a data directory.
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

// Lock creates the directory if need be, and takes it for this process until
// the returned function is called or the process ends.
func (d Dir) Lock() (unlock func(), err error) {
	if err := MakeDir(string(d)); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	// The directory itself is locked: a lock file could be deleted from under
	// its holder, and cannot be created on a full disk.
	lock := flock.New(string(d), flock.SetFlag(os.O_RDONLY))
	switch held, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the data directory %s: %w", d, err)
	case !held:
		return nil, fmt.Errorf("%w: %s", ErrLocked, d)
	}
	unlock = func() { _ = lock.Unlock() }
	if err := os.Chmod(string(d), 0o700); err != nil { //nolint:gosec // It is a directory.
		unlock()
		return nil, fmt.Errorf("make the data directory private: %w", err)
	}
	d.sweepTemporaries()
	return unlock, nil
}

// CheckLayout refuses an etcd directory that cannot be renamed whole, which is
// how data is put in place and set aside.
func (d Dir) CheckLayout() error {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, d.Etcd(), unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &st) == nil &&
		(st.Mode&unix.S_IFMT != unix.S_IFDIR || st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0) {
		return fmt.Errorf("%s must be a plain directory, not a link or a mount point; to give etcd its own disk, put all of %s on it", d.Etcd(), d)
	}
	return nil
}

// ErrLocked means that another daemon has the directory.
var ErrLocked = errors.New("another supervisor is running on this data directory")

// sweepTemporaries deletes what a crash inside WriteFile left, which may be a key.
func (d Dir) sweepTemporaries() {
	for _, path := range []string{d.State(), d.Token(), d.TLS("*"), d.PKI("*")} {
		folder := filepath.Dir(path)
		entries, _ := os.ReadDir(folder)
		for _, e := range entries {
			if match, _ := filepath.Match("."+filepath.Base(path)+"*[0-9]", e.Name()); match {
				_ = os.Remove(filepath.Join(folder, e.Name()))
			}
		}
	}
}

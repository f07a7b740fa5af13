package datadir

// This file looks at what a data directory holds. It changes nothing.

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// CheckLayout refuses an etcd directory that cannot be renamed whole, which is how data is
// put in place and set aside.
func (d Dir) CheckLayout() error {
	if !existsButCannotBeMoved(d.Etcd()) {
		return nil
	}
	return fmt.Errorf("%s must be a plain directory, not a link or a mount point; "+
		"to give etcd its own disk, put all of %s on it", Readable(d.Etcd()), d)
}

// existsButCannotBeMoved reports whether a path is a mount point, or anything but a folder.
func existsButCannotBeMoved(path string) bool {
	var stat unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &stat); err != nil {
		return false
	}
	isDirectory := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	isMountPoint := stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	return !isDirectory || isMountPoint
}

// CheckForeign refuses a directory that holds a plain etcd's data. Whoever points a new
// node at it expects that data to be served, and would get an empty cluster.
func (d Dir) CheckForeign() error {
	// The data may be one level down: Debian keeps it in default/, and etcd in NAME.etcd/.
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

// WasUsed reports whether the directory shows any trace of an earlier cluster.
func (d Dir) WasUsed() bool {
	traces := append(d.trustPaths(), d.State(), d.SetAsideRoot())
	return slices.ContainsFunc(traces, func(path string) bool {
		// Provisioning tools create empty folders, to mount them.
		return exists(path) && !isEmptyFolder(path)
	})
}

// Holds reports whether a folder is really in the directory: not behind a link that leads
// out of it, and not on a disk of its own, which others may share.
func (d Dir) Holds(folder string) bool {
	realRoot, err := filepath.EvalSymlinks(string(d))
	if err != nil {
		return false
	}
	realFolder, err := filepath.EvalSymlinks(folder)
	if err != nil {
		return false
	}
	return Within(realRoot, realFolder) && sameDisk(string(d), folder)
}

// Within reports whether path is the folder or lies in it, going by the names alone.
func Within(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

// exists is false only if the system says that nothing is there. A link that leads nowhere
// exists, and so does a path that cannot be looked at.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isEmptyFolder(path string) bool {
	entries, err := os.ReadDir(path)
	return err == nil && len(entries) == 0
}

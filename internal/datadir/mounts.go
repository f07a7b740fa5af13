package datadir

// This file reads what is mounted. mountplan.go reads what should be.

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
)

// mountPointOf returns the mount point under which a path lies, or "" if that is the root.
func mountPointOf(path string) string {
	_, resolved, _ := deepestExisting(path)
	mounts, _ := mountinfo.GetMounts(nil)
	for folder := resolved; filepath.IsAbs(folder) && folder != "/"; folder = filepath.Dir(folder) {
		if hasOwnMount(mounts, folder) {
			return folder
		}
	}
	return ""
}

// deepestExisting returns the longest part of a path that exists, and the whole path
// without links. For a link that leads nowhere the error is fs.ErrNotExist.
func deepestExisting(path string) (existing, resolved string, err error) {
	existing = path
	for !exists(existing) {
		existing = filepath.Dir(existing)
	}
	missingPart := strings.TrimPrefix(path, existing)
	resolvedPart, err := filepath.EvalSymlinks(existing)
	return existing, filepath.Join(resolvedPart, missingPart), err
}

// hasOwnMount reports whether something is mounted at a folder. systemd's sandbox binds
// each writable folder onto itself, which does not count.
func hasOwnMount(mounts []*mountinfo.Info, folder string) bool {
	return slices.ContainsFunc(mounts, func(mount *mountinfo.Info) bool {
		return mount.Mountpoint == folder && !boundOntoItself(mounts, mount)
	})
}

// boundOntoItself reports whether a mount shows just what was there without it: the same
// folder of the same device.
func boundOntoItself(mounts []*mountinfo.Info, mount *mountinfo.Info) bool {
	return slices.ContainsFunc(mounts, func(parent *mountinfo.Info) bool {
		sameDevice := parent.Major == mount.Major && parent.Minor == mount.Minor
		if parent.ID != mount.Parent || !sameDevice {
			return false
		}
		coveredFolder := filepath.Join(parent.Root, strings.TrimPrefix(mount.Mountpoint, parent.Mountpoint))
		return coveredFolder == mount.Root
	})
}

// sameDisk reports whether two paths exist and are on one file system.
func sameDisk(one, other string) bool {
	var oneStat, otherStat syscall.Stat_t
	if err := syscall.Stat(one, &oneStat); err != nil {
		return false
	}
	if err := syscall.Stat(other, &otherStat); err != nil {
		return false
	}
	return oneStat.Dev == otherStat.Dev
}

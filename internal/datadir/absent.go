package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Absent reports that the disk behind a path is not there yet. Whatever is
// written to such a path goes to the wrong disk, and is hidden when the right one
// arrives.
func Absent(path string) *problem.Problem {
	return systemPlan.absent(Readable(path))
}

func (plan mountPlan) absent(path string) *problem.Problem {
	existing, resolved, err := deepestExisting(path)
	if errors.Is(err, fs.ErrNotExist) {
		target, _ := os.Readlink(existing)
		return problem.New(problem.DataDirUnavailable, "%s is a link to %s, which is not there", existing, target).
			Hintf("mount that volume, or create the folder on it; the node then carries on by itself")
	}
	if err != nil {
		return nil //nolint:nilerr // Whoever uses the path meets the same error, and reports it.
	}

	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil //nolint:nilerr // Without the list of mounts, nothing says that one is missing.
	}
	inFstab := plan.fstabEntries(mounts)
	for folder := resolved; folder != "/"; folder = filepath.Dir(folder) {
		entry, planned := inFstab[folder]
		if !planned {
			entry, planned = plan.unitFor(folder)
		}
		if !planned || hasOwnMount(mounts, folder) {
			continue
		}
		// The machine runs without such a disk, and a node may always have done so.
		if entry.optional && Dir(path).WasUsed() {
			continue
		}
		return problem.New(problem.DataDirUnavailable, "%s says that a disk belongs at %s, and it is not mounted", entry.file, folder).
			Hintf("mount it; the node then carries on by itself. If no disk belongs there any more, remove that entry")
	}
	return nil
}

// diskOf returns the mount point under which a path lies, unless that is the root.
func diskOf(path string) string {
	_, resolved, _ := deepestExisting(path)
	mounts, _ := mountinfo.GetMounts(nil)
	for folder := resolved; filepath.IsAbs(folder) && folder != "/"; folder = filepath.Dir(folder) {
		if hasOwnMount(mounts, folder) {
			return folder
		}
	}
	return ""
}

// Unmounted reports that the directory's disk, which was mounted at disk, has gone.
// The system need not know of that disk.
func (d Dir) Unmounted(disk string) *problem.Problem {
	if disk == "" {
		return nil
	}
	_, resolved, _ := deepestExisting(string(d))
	if !Within(disk, resolved) || Within(disk, diskOf(string(d))) {
		return nil
	}
	return problem.New(problem.DataDirUnavailable, "the disk that held this node's data is no longer mounted at %s", disk).
		Hintf("mount it again; the node then carries on by itself. To go on with what is there now instead, restart the service")
}

// Within reports whether path is the folder or lies in it, going by the names alone.
func Within(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

// deepestExisting returns the longest part of a path that exists, and the whole
// path without links. For a link that leads nowhere the error is fs.ErrNotExist.
func deepestExisting(path string) (existing, resolved string, err error) {
	existing = path
	for !exists(existing) {
		existing = filepath.Dir(existing)
	}
	resolved, err = filepath.EvalSymlinks(existing)
	return existing, filepath.Join(resolved, strings.TrimPrefix(path, existing)), err
}

// hasOwnMount reports whether something is mounted at a folder. systemd's sandbox
// binds each writable folder onto itself, which does not count.
func hasOwnMount(mounts []*mountinfo.Info, folder string) bool {
	return slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool {
		return m.Mountpoint == folder && !boundOntoItself(mounts, m)
	})
}

// boundOntoItself reports whether a mount shows just what was there without it.
func boundOntoItself(mounts []*mountinfo.Info, m *mountinfo.Info) bool {
	return slices.ContainsFunc(mounts, func(parent *mountinfo.Info) bool {
		if parent.ID != m.Parent || parent.Major != m.Major || parent.Minor != m.Minor {
			return false
		}
		covered := filepath.Join(parent.Root, strings.TrimPrefix(m.Mountpoint, parent.Mountpoint))
		return covered == m.Root
	})
}

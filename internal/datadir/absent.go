package datadir

// This file finds out whether the disk that should hold a path is missing. Whatever is
// written to such a path goes to the wrong disk, and is hidden when the right one arrives.
// Worse, the empty mount point looks like a node whose data was wiped.

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Absent returns a problem if the disk behind a path is not there yet, and nil otherwise.
// It goes by fstab, by systemd's mount units and by links that lead nowhere.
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
		// The machine normally runs without an optional disk. If a node's files are at the
		// path all the same, that node has been running without it too.
		if entry.optional && Dir(path).WasUsed() {
			continue
		}
		return problem.New(problem.DataDirUnavailable,
			"%s says that a disk belongs at %s, and it is not mounted", entry.file, folder).
			Hintf("mount it; the node then carries on by itself. If no disk belongs there any more, remove that entry")
	}
	return nil
}

// Unmounted returns a problem if the directory's disk has gone, and nil otherwise. disk is
// the Lock.Disk of an earlier lock. Unlike Absent, this also notices a disk that neither
// fstab nor a mount unit mentions.
func (d Dir) Unmounted(disk string) *problem.Problem {
	if disk == "" {
		return nil
	}
	_, resolved, _ := deepestExisting(string(d))
	leadsElsewhere := !Within(disk, resolved)
	if leadsElsewhere {
		return nil
	}
	stillMounted := Within(disk, mountPointOf(string(d)))
	if stillMounted {
		return nil
	}
	return problem.New(problem.DataDirUnavailable, "the disk that held this node's data is no longer mounted at %s", disk).
		Hintf("mount it again; the node then carries on by itself. " +
			"To go on with what is there now instead, restart the service")
}

package datadir

import (
	"cmp"
	"fmt"
	"os"
	"syscall"
)

// BecomeOwner makes a process that sudo started run as the directory's owner, so that it
// leaves no file that the service could not read. It does nothing unless this process is
// root and the directory belongs to another user. It cannot be undone.
func (d Dir) BecomeOwner() error {
	if os.Geteuid() != 0 {
		return nil
	}
	var stat syscall.Stat_t
	err := syscall.Stat(string(d), &stat)
	hasOtherOwner := err == nil && stat.Uid != 0
	if !hasOtherOwner {
		return nil
	}
	// The user comes last, since only root may change the groups.
	groupsErr := syscall.Setgroups(nil)
	groupErr := syscall.Setgid(int(stat.Gid))
	userErr := syscall.Setuid(int(stat.Uid))
	if err := cmp.Or(groupsErr, groupErr, userErr); err != nil {
		return fmt.Errorf("become the owner of %s: %w", d, err)
	}
	return nil
}

// BecomeOwnerFor is BecomeOwner for a process that is about to write to path. It does
// nothing if path is outside the directory.
func (d Dir) BecomeOwnerFor(path string) error {
	if Within(string(d), path) {
		return d.BecomeOwner()
	}
	return nil
}

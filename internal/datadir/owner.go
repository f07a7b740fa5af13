package datadir

import (
	"cmp"
	"fmt"
	"os"
	"syscall"
)

// foreignOwner returns the directory's owner, if this process is root and that
// is someone else.
func (d Dir) foreignOwner() (uid, gid int, foreign bool) {
	var st syscall.Stat_t
	foreign = os.Geteuid() == 0 && syscall.Stat(string(d), &st) == nil && st.Uid != 0
	return int(st.Uid), int(st.Gid), foreign
}

// BecomeOwner makes a process that sudo started run as the directory's owner, so
// that it leaves no file that the service could not read.
func (d Dir) BecomeOwner() error {
	uid, gid, foreign := d.foreignOwner()
	if !foreign {
		return nil
	}
	if err := cmp.Or(syscall.Setgroups(nil), syscall.Setgid(gid), syscall.Setuid(uid)); err != nil {
		return fmt.Errorf("become the owner of %s: %w", d, err)
	}
	return nil
}

// BecomeOwnerFor does the same, if path is inside the directory.
func (d Dir) BecomeOwnerFor(path string) error {
	if Within(string(d), path) {
		return d.BecomeOwner()
	}
	return nil
}

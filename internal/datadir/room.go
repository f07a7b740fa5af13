package datadir

import (
	"fmt"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Reserve is what copies of the database leave free on etcd's disk: two log
// segments, and as much again for the database to grow.
const Reserve = 256e6

// FreeBytes is how much more this process may store in the directory.
func (d Dir) FreeBytes() (uint64, error) {
	var fs syscall.Statfs_t
	if err := syscall.Statfs(string(d), &fs); err != nil {
		return 0, err
	}
	return fs.Bavail * uint64(fs.Bsize), nil //nolint:gosec // A block size is positive.
}

// CheckRoom reports whether a folder can take so many more bytes and, if it is on
// etcd's disk, still leave the Reserve.
func (d Dir) CheckRoom(folder string, bytes int64) error {
	free, err := Dir(folder).FreeBytes()
	if err != nil {
		return err
	}
	need, why := uint64(max(bytes, 0)), ""
	if sameDisk(string(d), folder) {
		need, why = need+Reserve, ", of which "+humanize.Bytes(Reserve)+" stay free for etcd"
	}
	if free >= need {
		return nil
	}
	return problem.New(problem.DiskFull, "there is not enough room in %s for a copy of the database", Readable(folder)).
		Because(fmt.Sprintf("%s are free and %s needed%s", humanize.Bytes(free), humanize.Bytes(need), why)).Hintf("free space there")
}

func sameDisk(one, other string) bool {
	var a, b syscall.Stat_t
	return syscall.Stat(one, &a) == nil && syscall.Stat(other, &b) == nil && a.Dev == b.Dev
}

package etcdfile

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"golang.org/x/sys/unix"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Lock is another program's lock on one of etcd's files.
type Lock struct {
	Path string
	// PID is zero if the system does not tell. It does not for a lock on the WAL, or
	// for a program in another container.
	PID int
}

func (l *Lock) Error() string {
	if l.PID == 0 {
		return l.Path + " is locked by another program"
	}
	return fmt.Sprintf("%s is locked by process %d (%s)", l.Path, l.PID, l.program())
}

// program is the holder's name, as `top` shows it.
func (l *Lock) program() string {
	name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", l.PID))
	if err != nil {
		return "name unknown"
	}
	return strings.TrimSpace(string(name))
}

// problem explains the lock to an operator whose command needs the files.
func (l *Lock) problem() *problem.Problem {
	if l.program() == cluster.EtcdProcessName { // Nobody should be told to end that one.
		return problem.New(problem.EtcdFailed, "a running node's etcd has the database open").Because(l.Error()).
			Hintf("if that etcd is starting, try again once it has loaded its data; to copy a running node's data, " +
				"use `supervisor snapshot save`")
	}
	return problem.OfLockedFiles(l.Error())
}

// FindLock returns a lock that would keep etcd from starting, or nil. The caller
// must not have the files open itself. A file that cannot be opened counts as free:
// whoever opens it next reports why.
func FindLock(dir datadir.Dir) *Lock {
	// The database comes first, since only its kind of lock has a known holder.
	database := etcddir.ToBackendFileName(dir.Etcd())
	if databaseLocked(database, unix.LOCK_EX) {
		return &Lock{Path: database, PID: holderOf(database)}
	}
	return findLogLock(dir)
}

// findWriter is FindLock for a job that only reads. Other readers do not disturb it.
// A writer does: a file in mid-change may look damaged.
func findWriter(dir datadir.Dir) *Lock {
	database := etcddir.ToBackendFileName(dir.Etcd())
	if databaseLocked(database, unix.LOCK_SH) {
		return &Lock{Path: database, PID: holderOf(database)}
	}
	return findLogLock(dir)
}

// FindRival returns another process's lock on the database, or nil. It takes no lock
// to find out, so it may be called while this process is opening the database.
func FindRival(dir datadir.Dir) *Lock {
	database := etcddir.ToBackendFileName(dir.Etcd())
	pid := holderOf(database)
	if pid == 0 {
		return nil
	}
	return &Lock{Path: database, PID: pid}
}

// databaseLocked tries the kind of lock that bbolt takes, and gives it back at once.
func databaseLocked(path string, how int) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return errors.Is(unix.Flock(int(file.Fd()), how|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// findLogLock asks about the kind of lock that etcd takes on its WAL. Whoever
// writes to the WAL has its last segment.
func findLogLock(dir datadir.Dir) *Lock {
	segments, _ := Segments(dir)
	if len(segments) == 0 {
		return nil
	}
	file, err := os.Open(segments[len(segments)-1])
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &lock)
	if err != nil || lock.Type == unix.F_UNLCK {
		return nil
	}
	return &Lock{Path: file.Name(), PID: max(0, int(lock.Pid))}
}

// holderOf returns another process that has bbolt's kind of lock on a file, or zero.
func holderOf(path string) (pid int) {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0
	}
	file := fmt.Sprintf("%02x:%02x:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev), stat.Ino)
	locks, _ := os.ReadFile("/proc/locks")
	return holderIn(string(locks), file, os.Getpid())
}

// holderIn reads lines such as "1: FLOCK ADVISORY WRITE 4711 08:01:1234 0 EOF". A
// process that only waits for a lock has "->" as its second field.
func holderIn(locks, file string, self int) (pid int) {
	for line := range strings.Lines(locks) {
		fields := strings.Fields(line)
		if len(fields) < 6 || fields[1] != "FLOCK" || fields[5] != file {
			continue
		}
		holder, _ := strconv.Atoi(fields[4])
		if holder > 0 && holder != self {
			return holder
		}
	}
	return 0
}

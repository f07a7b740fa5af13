package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/gofrs/flock"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// ErrLocked means that another daemon has the directory.
var ErrLocked = errors.New("another supervisor is running on this data directory")

// Lock is a data directory that this process has taken, until Release is called or
// the process ends.
type Lock struct {
	// Dir is the pinned name. It leads to the locked directory whatever becomes of the path,
	// so everything that the holder reads or writes must go through it.
	Dir Dir
	// Disk is the mount point that the directory was found under. It is empty for the root.
	Disk string

	// path is the name under which the directory was locked.
	path Dir
	// created means that the directory did not exist before.
	created bool
	flock   *flock.Flock
}

// AbsentError means that the data directory's disk is not mounted yet.
type AbsentError struct{ Why *problem.Problem }

func (e AbsentError) Error() string { return e.Why.Error() }

func (e AbsentError) Unwrap() error { return e.Why }

// Lock takes the directory, and creates it if need be. It fails with ErrLocked if another
// process has it, and with an AbsentError if its disk is absent.
func (d Dir) Lock() (*Lock, error) {
	if absent := Absent(string(d)); absent != nil {
		return nil, AbsentError{Why: absent}
	}
	created := !exists(string(d))
	if err := MakeDir(string(d)); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	pinned, err := newPin(d)
	if err != nil {
		return nil, fmt.Errorf("open the data directory: %w", err)
	}
	// The directory itself is locked. A lock file could be deleted while it is held, and
	// cannot be created on a full disk.
	lock := flock.New(string(pinned), flock.SetFlag(os.O_RDONLY))
	held, err := lock.TryLock()
	if held {
		return &Lock{Dir: pinned, Disk: mountPointOf(string(d)), path: d, created: created, flock: lock}, nil
	}
	closePin(pinned)
	if err != nil {
		return nil, fmt.Errorf("lock the data directory %s: %w", d, ReadableError(err))
	}
	return nil, fmt.Errorf("%w: %s", ErrLocked, d)
}

// Release gives the directory up. A write through l.Dir that comes later fails.
//
// If Lock created the directory and it is still empty, it is removed, so that a start that
// fails leaves nothing behind.
func (l *Lock) Release() {
	l.unlock()
	releasePin(l.Dir)
}

// Abandon is Release for a holder that has started nothing that could still write. Unlike
// Release it frees the descriptor, so a process may lock and abandon without limit.
func (l *Lock) Abandon() {
	l.unlock()
	closePin(l.Dir)
}

func (l *Lock) unlock() {
	if l.created && l.Check() == nil {
		_ = os.Remove(string(l.path)) // This fails unless the directory is empty.
	}
	_ = l.flock.Unlock()
}

// Check returns a problem if the path has stopped leading to the locked directory, or if
// something has been mounted on etcd's folder in it. Otherwise it returns nil.
func (l *Lock) Check() *problem.Problem {
	err := l.checkUnchanged()
	if err == nil {
		return nil
	}
	return problem.New(problem.DataDirUnavailable, "%s no longer leads to the data that this node started on", l.path).
		Because(err.Error()).
		Hintf("the node stops its etcd, and carries on from what is there now")
}

func (l *Lock) checkUnchanged() error {
	locked, lockedErr := os.Stat(string(l.Dir))
	atPath, pathErr := os.Stat(string(l.path))
	switch {
	case errors.Is(pathErr, fs.ErrNotExist):
		return errors.New("nothing is there any more")
	case pathErr != nil:
		return pathErr
	case lockedErr != nil:
		return ReadableError(lockedErr)
	case !os.SameFile(locked, atPath):
		return errors.New("another directory is there: a disk was mounted or unmounted, or a folder or link was replaced")
	}
	return l.Dir.CheckLayout()
}

// Tidy makes the directory private, and deletes what a crash left in it. The
// holder calls it once it has decided to use the directory.
func (l *Lock) Tidy() error {
	if err := os.Chmod(string(l.Dir), 0o700); err != nil { //nolint:gosec // It is a directory.
		return fmt.Errorf("make the data directory private: %w", ReadableError(err))
	}
	l.Dir.sweepTemporaries()
	return nil
}

// temporaryName matches the file in which WriteFile prepares one of ours: a dot,
// that file's name, and a random 63-bit number.
var temporaryName = regexp.MustCompile(`^\.(token|.+\.(json|crt|key))\d{10,19}$`)

// sweepTemporaries deletes what a crash inside WriteFile left, which may be a key.
func (d Dir) sweepTemporaries() {
	for _, folder := range append(d.keyFolders(), string(d)) {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if entry.Type().IsRegular() && temporaryName.MatchString(entry.Name()) {
				_ = os.Remove(filepath.Join(folder, entry.Name()))
			}
		}
	}
}

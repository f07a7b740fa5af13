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
	// Dir leads to the locked directory whatever becomes of its path. Everything
	// that the holder reads or writes must go through it.
	Dir Dir
	// Disk is the mount point that the directory was found under, if not the root.
	Disk string

	path    Dir
	created bool
	flock   *flock.Flock
}

// Lock takes the directory, and creates it if need be.
func (d Dir) Lock() (*Lock, error) {
	if p := Absent(string(d)); p != nil {
		return nil, p
	}
	created := !exists(string(d))
	if err := MakeDir(string(d)); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	pinned, err := newPin(d)
	if err != nil {
		return nil, fmt.Errorf("open the data directory: %w", err)
	}
	// The directory itself is locked: a lock file could be deleted from under
	// its holder, and cannot be created on a full disk.
	lock := flock.New(string(pinned), flock.SetFlag(os.O_RDONLY))
	held, err := lock.TryLock()
	if held {
		return &Lock{Dir: pinned, Disk: diskOf(string(d)), path: d, created: created, flock: lock}, nil
	}
	closePin(pinned)
	if err != nil {
		return nil, fmt.Errorf("lock the data directory %s: %w", d, ReadableError(err))
	}
	return nil, fmt.Errorf("%w: %s", ErrLocked, d)
}

// Release gives the directory up. If Lock created it and it is still empty, it is
// removed, so that a start that fails leaves nothing behind.
func (l *Lock) Release() {
	l.unlock()
	releasePin(l.Dir)
}

// Abandon is Release for a holder that has started nothing that could still write.
func (l *Lock) Abandon() {
	l.unlock()
	closePin(l.Dir)
}

func (l *Lock) unlock() {
	if l.created && l.Check() == nil {
		_ = os.Remove(string(l.path))
	}
	_ = l.flock.Unlock()
}

// Check reports that the path no longer leads to the locked directory, or that
// something has been mounted on etcd's folder in it.
func (l *Lock) Check() *problem.Problem {
	locked, lockedErr := os.Stat(string(l.Dir))
	current, err := os.Stat(string(l.path))
	var cause string
	switch {
	case errors.Is(err, fs.ErrNotExist):
		cause = "nothing is there any more"
	case err != nil:
		cause = err.Error()
	case lockedErr != nil:
		cause = Readable(lockedErr.Error())
	case !os.SameFile(locked, current):
		cause = "another directory is there: a disk was mounted or unmounted, or a folder or link was replaced"
	default:
		layoutErr := l.Dir.CheckLayout()
		if layoutErr == nil {
			return nil
		}
		cause = layoutErr.Error()
	}
	return problem.New(problem.DataDirUnavailable, "%s no longer leads to the data that this node started on", l.path).
		Because(cause).
		Hintf("the node stops its etcd, and carries on from what is there now")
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
	for _, folder := range []string{string(d), d.TLS(""), d.PKI(""), d.PKI("issued")} {
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if entry.Type().IsRegular() && temporaryName.MatchString(entry.Name()) {
				_ = os.Remove(filepath.Join(folder, entry.Name()))
			}
		}
	}
}

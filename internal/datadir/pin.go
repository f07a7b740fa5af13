package datadir

import (
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// A path can come to lead somewhere else at any moment: a disk is mounted over
// it, a link is changed, a folder is renamed. Checking the path before each write
// would leave a gap, and etcd would not check at all. So the daemon opens its
// directory once, and from then on names it by that descriptor, as
// /proc/self/fd/N. Such a name leads to the same directory whatever happens to
// the path. We call it a pin.

// pins has this process's pins. Descriptors belong to the process, so this does.
var pins struct {
	sync.Mutex
	byName map[Dir]*pin
}

// pin is one directory, held by its descriptor.
type pin struct {
	// path is the name that people know it by.
	path Dir
	file *os.File
	// released pins lead nowhere, and are kept only to explain late errors.
	released bool
}

// newPin opens a directory and returns its lasting name.
func newPin(path Dir) (Dir, error) {
	fd, err := unix.Open(string(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", &fs.PathError{Op: "open", Path: string(path), Err: err}
	}
	name := Dir("/proc/self/fd/" + strconv.Itoa(fd))

	pins.Lock()
	defer pins.Unlock()
	if pins.byName == nil {
		pins.byName = map[Dir]*pin{}
	}
	pins.byName[name] = &pin{path: path, file: os.NewFile(uintptr(fd), string(path))}
	return name, nil
}

// releasePin lets go of the directory. The descriptor is pointed at /dev/null
// instead of being closed: a closed one would be given out again, perhaps for the
// next directory, and a late write would then land there.
func releasePin(name Dir) {
	pins.Lock()
	defer pins.Unlock()
	p := pins.byName[name]
	p.released = true
	nowhere, err := unix.Open(os.DevNull, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return // It still leads to the old directory, which is just as safe.
	}
	_ = unix.Dup3(nowhere, int(p.file.Fd()), unix.O_CLOEXEC)
	_ = unix.Close(nowhere)
}

// closePin is releasePin for a pin that nothing can write through any more. A
// daemon that tries to start twice a second would else run out of descriptors.
func closePin(name Dir) {
	pins.Lock()
	defer pins.Unlock()
	p := pins.byName[name]
	p.released = true
	_ = p.file.Close()
}

// firstExtraFile is the descriptor that a child gets for cmd.ExtraFiles[0].
const firstExtraFile = 3

// PassTo makes this process's pinned names mean the same in a child.
func PassTo(cmd *exec.Cmd) {
	pins.Lock()
	defer pins.Unlock()
	for _, p := range pins.byName {
		if p.released {
			continue
		}
		slot := int(p.file.Fd()) - firstExtraFile
		for len(cmd.ExtraFiles) <= slot {
			cmd.ExtraFiles = append(cmd.ExtraFiles, nil)
		}
		cmd.ExtraFiles[slot] = p.file
	}
}

var pinnedName = regexp.MustCompile(`/proc/self/fd/\d+`)

// Readable replaces each pinned name in a text by the path that people know.
func Readable(text string) string {
	return pinnedName.ReplaceAllStringFunc(text, func(name string) string {
		pins.Lock()
		defer pins.Unlock()
		if p, known := pins.byName[Dir(name)]; known {
			return string(p.path)
		}
		return name
	})
}

// String is for messages. The path to use is string(d).
func (d Dir) String() string { return Readable(string(d)) }

// ReadableError is Readable for an error's text. The result still matches err.
func ReadableError(err error) error {
	if err == nil {
		return nil
	}
	return readableError{err}
}

type readableError struct{ cause error }

func (e readableError) Error() string { return Readable(e.cause.Error()) }
func (e readableError) Unwrap() error { return e.cause }

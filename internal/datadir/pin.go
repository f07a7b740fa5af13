package datadir

// This file keeps the pinned names of directories, which the package comment explains.

import (
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// pins has every pinned name that this process has given out. It is global because
// descriptors are.
var pins struct {
	sync.Mutex
	byName map[Dir]*pin
}

// pin is one directory, held by its descriptor.
type pin struct {
	// path is the name that people know it by.
	path Dir
	file *os.File
	// released means that the name must not be used any more. The entry stays, so that
	// Readable can still explain a late error.
	released bool
}

// newPin opens a directory and returns its pinned name.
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
	pinned := pins.byName[name]
	pinned.released = true
	nowhere, err := unix.Open(os.DevNull, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return // It still leads to the old directory, which is just as safe.
	}
	_ = unix.Dup3(nowhere, int(pinned.file.Fd()), unix.O_CLOEXEC)
	_ = unix.Close(nowhere)
}

// closePin lets go of the directory and frees the descriptor. That is safe only if nothing
// can write through the name any more. Without it, a daemon that tries to start twice a
// second would run out of descriptors.
func closePin(name Dir) {
	pins.Lock()
	defer pins.Unlock()
	pinned := pins.byName[name]
	pinned.released = true
	_ = pinned.file.Close()
}

// firstExtraFile is the descriptor that a child gets for cmd.ExtraFiles[0].
const firstExtraFile = 3

// PassTo makes this process's pinned names mean the same in a child that is about to be
// started, by giving it each directory under the same descriptor number.
func PassTo(cmd *exec.Cmd) {
	pins.Lock()
	defer pins.Unlock()
	for _, pinned := range pins.byName {
		if pinned.released {
			continue
		}
		slot := int(pinned.file.Fd()) - firstExtraFile
		for len(cmd.ExtraFiles) <= slot {
			cmd.ExtraFiles = append(cmd.ExtraFiles, nil)
		}
		cmd.ExtraFiles[slot] = pinned.file
	}
}

var pinnedName = regexp.MustCompile(`/proc/self/fd/\d+`)

// Readable replaces each pinned name in a text by the path that people know.
func Readable(text string) string {
	return pinnedName.ReplaceAllStringFunc(text, func(name string) string {
		pins.Lock()
		defer pins.Unlock()
		if pinned, known := pins.byName[Dir(name)]; known {
			return string(pinned.path)
		}
		return name
	})
}

// ReadableError is Readable for an error's text. errors.Is and errors.As still find err.
func ReadableError(err error) error {
	if err == nil {
		return nil
	}
	return readableError{err}
}

type readableError struct{ cause error }

func (e readableError) Error() string { return Readable(e.cause.Error()) }
func (e readableError) Unwrap() error { return e.cause }

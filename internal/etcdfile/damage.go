package etcdfile

// This file tells two kinds of error apart: "the contents of this file are
// wrong" and "the file could not be checked".
//
// Only the first may lead to data being set aside, or to the advice to restore. So
// an error counts as damage only if the code that read the file has marked it.

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// finding is an error that lies in a file's contents.
type finding struct{ error }

func (f finding) Unwrap() error { return f.error }

// Damage describes what a check has found wrong in a file.
func Damage(format string, args ...any) error {
	return finding{fmt.Errorf(format, args...)}
}

// IsDamage reports whether an error is a finding, or wraps one.
func IsDamage(err error) bool {
	_, found := errors.AsType[finding](err)
	return found
}

// DamageFromReader judges the error of a library that reads and decodes a file. If the
// operating system refused something, the contents were not seen, and the error is
// returned as it is. Any other error is the library's verdict on the contents.
func DamageFromReader(err error) error {
	_, hasErrno := errors.AsType[syscall.Errno](err)
	_, hasPath := errors.AsType[*fs.PathError](err)
	if err == nil || hasErrno || hasPath {
		return err
	}
	return finding{err}
}

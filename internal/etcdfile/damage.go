package etcdfile

// This file tells two kinds of error apart: "the contents of this file are wrong" and
// "the file could not be checked".
//
// Only the first may lead to data being set aside, or to the advice to restore. So an
// error counts as damage only if the code that read the file has marked it.

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// damageError marks an error whose cause is in a file's contents.
type damageError struct{ error }

func (e damageError) Unwrap() error { return e.error }

// Damage returns an error that describes what a check has found wrong in a file.
func Damage(format string, args ...any) error {
	return damageError{fmt.Errorf(format, args...)}
}

// IsDamage reports whether an error is marked as damage, or wraps one that is.
func IsDamage(err error) bool {
	_, found := errors.AsType[damageError](err)
	return found
}

// DamageFromReader classifies the error of a library that reads and decodes a file. If
// the operating system refused something, the contents were not seen, and the error is
// returned as it is. Any other error is about the contents, and is marked as damage.
func DamageFromReader(err error) error {
	_, hasErrno := errors.AsType[syscall.Errno](err)
	_, hasPath := errors.AsType[*fs.PathError](err)
	if err == nil || hasErrno || hasPath {
		return err
	}
	return damageError{err}
}

// databaseTooOld is the damage of a database that ends before a snapshot in the WAL.
// etcd notes a snapshot only for entries that a database on this disk already has.
func databaseTooOld(lastIndex, snapshotIndex uint64) error {
	return Damage("the database ends at entry %d, but the WAL shows that it once had entry %d", lastIndex, snapshotIndex)
}

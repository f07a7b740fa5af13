package datadir

// This file keeps a copy of somebody else's file beside it, before it is replaced.

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

// KeptName is the name of the nth copy of a file that was replaced, counted from 1.
func KeptName(path string, n int) string { return path + ".replaced-" + strconv.Itoa(n) }

// KeepCopy durably copies a small file, or a link, that is about to be replaced.
// It returns the copy's path, and never overwrites an earlier copy.
func KeepCopy(path string) (string, error) {
	for n := 1; ; n++ {
		kept := KeptName(path, n)
		err := copyToNew(path, kept)
		if errors.Is(err, fs.ErrExist) {
			continue
		}
		if err != nil {
			return "", err
		}
		return kept, syncPath(filepath.Dir(path))
	}
}

// copyToNew fails with fs.ErrExist if the new name is taken.
func copyToNew(from, to string) error {
	if target, err := os.Readlink(from); err == nil {
		return os.Symlink(target, to)
	}
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	text, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(to, os.O_CREATE|os.O_EXCL|os.O_WRONLY, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, writeErr := file.Write(text)
	syncErr := file.Sync()
	closeErr := file.Close()
	if err := errors.Join(writeErr, syncErr, closeErr); err != nil {
		_ = os.Remove(to) // Half a copy must not pass for a whole one.
		return err
	}
	return nil
}

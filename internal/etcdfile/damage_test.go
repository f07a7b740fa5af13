package etcdfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"
	"testing"
)

func TestWhatTheSystemRefusesIsNoDamage(t *testing.T) {
	for _, err := range []error{
		nil,
		syscall.ENOMEM,
		fmt.Errorf("mmap: %w", syscall.EAGAIN),
		&fs.PathError{Op: "open", Path: "db", Err: syscall.EACCES},
		&fs.PathError{Op: "read", Path: "db", Err: syscall.EIO},
		&fs.PathError{Op: "read", Path: "db", Err: fs.ErrClosed},
	} {
		if IsDamage(DamageFromReader(err)) {
			t.Errorf("%v counts as damage", err)
		}
	}
}

func TestOnlyAMarkedErrorIsDamage(t *testing.T) {
	if IsDamage(io.ErrUnexpectedEOF) {
		t.Error("an error that nobody has judged counts as damage")
	}
	wrapped := fmt.Errorf("read the WAL: %w", DamageFromReader(io.ErrUnexpectedEOF))
	if !IsDamage(wrapped) || !errors.Is(wrapped, io.ErrUnexpectedEOF) {
		t.Errorf("%v has lost its mark or its cause", wrapped)
	}
}

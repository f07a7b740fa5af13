package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

func TestWritesGoToTheLockedDirectory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data")
	lock, err := Dir(path).Lock()
	check(t, err)
	if _, err := Dir(path).Lock(); !errors.Is(err, ErrLocked) || lock.Check() != nil {
		t.Fatalf("a second lock: %v; the first: %v", err, lock.Check())
	}

	check(t, errors.Join(os.Rename(path, path+"-old"), os.Mkdir(path, 0o700)))
	check(t, WriteFile(lock.Dir.Token(), []byte("x"), 0o600))
	if len(names(path)) > 0 || !exists(Dir(path+"-old").Token()) {
		t.Error("the write followed the path")
	}
	if p := lock.Check(); p == nil || p.Reason != problem.DataDirUnavailable {
		t.Errorf("the check says %v", p)
	}

	// A write that is late must not reach the next directory either.
	lock.Release()
	next, err := Dir(path).Lock()
	check(t, err)
	defer next.Release()
	err = ReadableError(WriteFile(lock.Dir.Token(), []byte("x"), 0o600))
	if err == nil || !strings.Contains(err.Error(), path) || len(names(path)) > 0 {
		t.Errorf("the late write: %v", err)
	}
}

func TestOnlyOurTemporariesAreSwept(t *testing.T) {
	d := Dir(t.TempDir())
	ours := []string{
		".state.json4521398764123456789",
		"pki/.peer.key521398764123456789",
		"pki/issued/.app.crt4521398764123456789",
	}
	theirs := []string{".state.json.1", ".token2", "tls/.notes-2026", "pki/.ca.crt.20260101"}
	for _, name := range slices.Concat(ours, theirs) {
		check(t, WriteFile(d.join(name), nil, 0o600))
	}
	d.sweepTemporaries()
	for _, name := range slices.Concat(ours, theirs) {
		if exists(d.join(name)) != slices.Contains(theirs, name) {
			t.Errorf("%s is kept: %v", name, exists(d.join(name)))
		}
	}
}

func TestFailedStartsUseUpNoDescriptors(t *testing.T) {
	dir := Dir(t.TempDir())
	names := map[Dir]bool{}
	for range 100 {
		lock, err := dir.Lock()
		check(t, err)
		if _, err := dir.Lock(); !errors.Is(err, ErrLocked) {
			t.Fatalf("a second lock gave %v", err)
		}
		names[lock.Dir] = true
		lock.Abandon()
	}
	if len(names) > 10 {
		t.Errorf("100 attempts took %d descriptors", len(names))
	}
}

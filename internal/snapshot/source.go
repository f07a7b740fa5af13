package snapshot

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Source is a snapshot that is about to be read.
type Source struct {
	io.ReadCloser `json:"-"`
	Size          int64 `json:"size"`
	// Keys is its side file, if it has one.
	Keys []byte `json:"keys,omitempty"`
	// Raw accepts a copy of etcd's member/snap/db, which has no checksum.
	Raw bool `json:"raw,omitempty"`
	// DropLeases has a restore leave out all leases, and the keys that have one.
	DropLeases bool `json:"dropLeases,omitempty"`
	// IfEmpty has a restore do nothing where there is a cluster.
	IfEmpty bool `json:"ifEmpty,omitempty"`
	// Named is the time in its name, if that has one. Modified is its file's.
	Named    time.Time `json:"named,omitzero"`
	Modified time.Time `json:"modified,omitzero"`
}

func (s *Source) date(name string, modified time.Time) {
	entry, _ := describe(uncompressedName(name), "", 0, time.Time{})
	s.Named = entry.CreatedAt
	s.Modified = modified
}

// OpenFile opens a snapshot on this machine and, if asked to, its side file.
func OpenFile(path string, withKeys bool) (Source, error) {
	const hint = "`supervisor snapshot list` shows the snapshots"
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Source{}, problem.New(problem.NotFound, "there is no file %s", path).Hintf(hint)
	case err != nil:
		return Source{}, err
	case !info.Mode().IsRegular():
		return Source{}, problem.New(problem.BadRequest, "%s is not a file", path).Hintf(hint)
	}
	source := Source{Size: info.Size()}
	source.date(filepath.Base(path), info.ModTime())
	if withKeys {
		if source.Keys, err = readSideFile(path); err != nil {
			return Source{}, err
		}
	}
	source.ReadCloser, err = os.Open(path)
	return source, err
}

// readSideFile returns nil for a snapshot that has none.
func readSideFile(snapshot string) ([]byte, error) {
	for _, path := range sideFileNames(snapshot) {
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		text, err := io.ReadAll(io.LimitReader(file, MaxKeys))
		return text, cmp.Or(err, file.Close())
	}
	return nil, nil
}

// sideFileNames are where a snapshot's side file may be. Whoever compresses a
// snapshot leaves that file under its old name.
func sideFileNames(snapshot string) []string {
	if original := uncompressedName(snapshot); original != snapshot {
		return []string{snapshot + KeysSuffix, original + KeysSuffix}
	}
	return []string{snapshot + KeysSuffix}
}

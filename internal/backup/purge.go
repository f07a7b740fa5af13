package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// Purge deletes the snapshots in the data directory: those in snapshot-dir, and
// those in the default folder, from before that was set. A snapshot-dir elsewhere
// is a backup that is meant to outlast the machine, and stays.
func Purge(dir datadir.Dir, snapshotDir string) error {
	for _, folder := range []string{dir.Snapshots(snapshotDir), dir.Snapshots(datadir.DefaultSnapshots)} {
		// The name is looked at first, since a folder elsewhere may be a dead share.
		if !datadir.Within(string(dir), folder) || !dir.Holds(folder) {
			continue
		}
		if err := purgeFolder(folder); err != nil {
			return err
		}
		for ; folder != string(dir) && datadir.Within(string(dir), folder); folder = filepath.Dir(folder) {
			datadir.RemoveIfEmpty(folder)
		}
	}
	return nil
}

// purgeFolder deletes what a supervisor wrote. A snapshot that was saved under
// another name is known by its side file, which therefore goes after it.
func purgeFolder(folder string) error {
	files, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, file := range files {
		path := filepath.Join(folder, file.Name())
		var ours []string
		if snapshot, isSideFile := strings.CutSuffix(path, KeysSuffix); isSideFile {
			ours = []string{snapshot, path}
		} else if hasOurName(file.Name()) {
			ours = []string{path}
		}
		for _, path := range ours {
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// hasOurName reports whether a file is a snapshot that a node named, or part of one.
func hasOurName(name string) bool {
	if strings.HasPrefix(name, ".") && strings.HasSuffix(name, partialSuffix) {
		return true
	}
	entry, _ := describe(name, "", 0, time.Time{})
	return entry.Kind != Other
}

// Kept says what Purge and the purge of the data directory have left, or nothing.
func Kept(dir datadir.Dir, snapshotDir string) string {
	var kept []string
	if names := dir.Leftovers(); len(names) > 0 {
		kept = append(kept, fmt.Sprintf("%s still holds %s, which the supervisor does not delete", dir, strings.Join(names, ", ")))
	}
	if folder := dir.Snapshots(snapshotDir); !datadir.Within(string(dir), folder) {
		kept = append(kept, "any snapshots in "+folder+" are kept, with their data and their encrypted keys")
	}
	return strings.Join(kept, "; ")
}

package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// Purge deletes a node's snapshots in the data directory: those in snapshot-dir, and
// those in the default folder, from before that was set. A snapshot-dir elsewhere
// is a backup that is meant to outlast the machine, and stays.
func Purge(dir datadir.Dir, snapshotDir, node string) error {
	for _, folder := range []string{dir.Snapshots(snapshotDir), dir.Snapshots(datadir.DefaultSnapshots)} {
		// The name is looked at first, since a folder elsewhere may be a dead share.
		if !datadir.Within(string(dir), folder) || !dir.Holds(folder) {
			continue
		}
		if err := purgeFolder(folder, node); err != nil {
			return err
		}
		for ; folder != string(dir) && datadir.Within(string(dir), folder); folder = filepath.Dir(folder) {
			datadir.RemoveIfEmpty(folder)
		}
	}
	return nil
}

// purgeFolder deletes what a node wrote.
func purgeFolder(folder, node string) error {
	files, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, file := range files {
		for _, path := range writtenBy(node, filepath.Join(folder, file.Name())) {
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// partialName matches a snapshot that is being written, whoever has named it.
var partialName = regexp.MustCompile(`^\..+\.\d+\.partial$`)

// writtenBy returns the files that the one at path shows to be a node's own.
//
// A snapshot that was saved under another name is known by its side file, which
// therefore comes after it. One that bears another node's name was brought here by
// somebody, and may be their only copy.
func writtenBy(node, path string) []string {
	if partialName.MatchString(filepath.Base(path)) {
		return []string{path}
	}
	snapshot, hasSideName := strings.CutSuffix(path, KeysSuffix)
	if entry, _ := describe(filepath.Base(snapshot), "", 0, time.Time{}); entry.Kind != Other {
		if entry.takenBy(node) {
			return []string{path}
		}
		return nil
	}
	if !hasSideName {
		return nil
	}
	if side, _ := fileOccupant(path); !side.isSideFile() {
		return nil
	}
	if beside, _ := fileOccupant(snapshot); !beside.isSnapshot() {
		return []string{path}
	}
	return []string{snapshot, path}
}

// Kept continues a sentence about what a purge has deleted, and says what it has left.
func Kept(dir datadir.Dir, snapshotDir string) string {
	var kept []string
	folder := dir.Snapshots(snapshotDir)
	if datadir.Within(string(dir), folder) {
		kept = append(kept, "so are its own snapshots in "+datadir.Readable(folder))
	}
	if names := dir.Leftovers(); len(names) > 0 {
		kept = append(kept, fmt.Sprintf("%s still holds %s, which the supervisor does not delete", dir, strings.Join(names, ", ")))
	}
	if !datadir.Within(string(dir), folder) {
		kept = append(kept, "any snapshots in "+folder+" are kept, with their data and their encrypted keys")
	}
	return strings.Join(kept, "; ")
}

package etcdfile

// This file knows where etcd keeps its files (storage/datadir/datadir.go):
//
//	member/wal/SEQUENCE-INDEX.wal   the segments of the WAL
//	member/snap/db                  the database
//	member/snap/INDEX.snap.db       a database that the leader has sent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// segmentName matches the names that etcd gives to segments (walName in
// storage/wal/util.go). etcd ignores other files, such as somebody's "copy.wal"
// (checkWALNames, in the same file), so their contents are no damage.
var segmentName = regexp.MustCompile(`^[0-9a-f]{16}-[0-9a-f]{16}\.wal$`)

// Segments lists a member's WAL files, oldest first. It returns none if the member has
// no WAL folder.
func Segments(dir datadir.Dir) ([]string, error) {
	folder := walFolder(dir)
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var paths []string
	for _, entry := range entries {
		if segmentName.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths, err
}

func walFolder(dir datadir.Dir) string { return etcddir.ToWALDir(dir.Etcd()) }

func databasePath(dir datadir.Dir) string { return etcddir.ToBackendFileName(dir.Etcd()) }

// receivedSuffix ends the name of a received database.
//
// A leader sends its whole database to a member that is too far behind. The member
// stores it under this name (SaveDBFrom in etcdserver/api/snap/db.go), notes the
// snapshot in its WAL, and only then renames it over its own database
// (OpenSnapshotBackend in storage/backend.go). After a crash between those steps, the
// received database is the member's newest.
const receivedSuffix = ".snap.db"

// receivedDatabasePath is where etcd stores a received database that ends at index.
func receivedDatabasePath(dir datadir.Dir, index uint64) string {
	return filepath.Join(etcddir.ToSnapDir(dir.Etcd()), fmt.Sprintf("%016x%s", index, receivedSuffix))
}

// receivedDatabases lists the received databases that are not in place.
func receivedDatabases(dir datadir.Dir) []string {
	folder := etcddir.ToSnapDir(dir.Etcd())
	names, _ := fs.Glob(os.DirFS(folder), "*"+receivedSuffix) // It fails only for a malformed pattern.
	var paths []string
	for _, name := range names {
		paths = append(paths, filepath.Join(folder, name))
	}
	return paths
}

package etcdfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// Replay copies a stopped member's database to a new file, and applies the member's whole
// log to the copy, in a helper process. It returns the position that the copy reaches.
//
// The whole log includes the entries that are not known to be committed. etcd's own
// force-new-cluster drops those (bootstrapWALFromSnapshot in etcdserver/bootstrap.go),
// although a leader that is lost may have acknowledged them.
func Replay(ctx context.Context, dir datadir.Dir, to string) (cluster.Position, error) {
	task := replayJob{Dir: dir, To: to, Needed: true}
	position, err := runInHelper[cluster.Position](ctx, job{Replay: &task})
	if !errors.Is(err, errHelperEnded) {
		return position, err
	}
	// A replay also writes, so its crash does not show that the files are damaged. An
	// examination only reads, and can tell.
	if examineErr := Examine(ctx, dir); IsDamage(examineErr) {
		return position, examineErr
	}
	return position, err
}

// Measure returns the position that Replay would. It makes the copy, at scratch, only if
// the log has writes that the database lacks. The caller deletes that file.
func Measure(ctx context.Context, dir datadir.Dir, scratch string) (cluster.Position, error) {
	task := replayJob{Dir: dir, To: scratch}
	return runInHelper[cluster.Position](ctx, job{Replay: &task})
}

type replayJob struct {
	Dir datadir.Dir
	// To is the path of the copy, which must not exist yet.
	To string
	// Needed means that the caller wants the copy, and not only the position.
	Needed bool
}

func (j replayJob) run() (cluster.Position, error) {
	var none cluster.Position
	if err := checkNoWriter(j.Dir); err != nil {
		return none, err
	}
	outline, outlineErr := readOutline(j.Dir)
	logErr := CheckLog(j.Dir)
	if err := cmp.Or(outlineErr, logErr); err != nil {
		return none, err
	}
	path, database, err := newestDatabase(j.Dir)
	if err != nil {
		return none, fmt.Errorf("read %s: %w", path, err)
	}
	pending := outline.notAppliedTo(database)
	if err := checkNothingIsMissing(database.index, pending, outline.snapshot.index); err != nil {
		return none, err
	}

	position := cluster.Position{Revision: database.revision, Term: outline.lastWriteTerm()}
	if !j.Needed && countWrites(pending) == 0 {
		return position, nil
	}
	if err := j.copyDatabase(path); err != nil {
		return none, err
	}
	position.Revision, err = j.applyToCopy(pending)
	return position, err
}

// checkNothingIsMissing fails unless the pending entries continue the database without a
// gap, and the two together reach the WAL's last snapshot.
func checkNothingIsMissing(applied uint64, pending []entryOutline, snapshotIndex uint64) error {
	lastIndex := applied
	for _, entry := range pending {
		if entry.index != lastIndex+1 {
			return Damage("the database ends at entry %d, and the WAL lacks entry %d", applied, lastIndex+1)
		}
		lastIndex = entry.index
	}
	if lastIndex < snapshotIndex {
		return databaseTooOld(lastIndex, snapshotIndex)
	}
	return nil
}

func (j replayJob) copyDatabase(path string) error {
	source, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // The log then begins at its first entry, and is applied to a new database.
	}
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if err := j.Dir.CheckRoom(filepath.Dir(j.To), info.Size()); err != nil {
		return err
	}
	target, err := os.OpenFile(j.To, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, copyErr := io.Copy(target, source)
	closeErr := target.Close()
	return errors.Join(copyErr, closeErr)
}

package child

import (
	"os"
	"path/filepath"
	"regexp"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
)

// halfDefragmented matches the name that etcd gives the copy which a defragmentation
// builds. It does not match what a person might call a copy, such as "db.tmp.old".
var halfDefragmented = regexp.MustCompile(`^db\.tmp\.[0-9]{1,10}$`)

// removeLeftovers deletes the copies of defragmentations that were cut short. Each
// can be as large as the database, and etcd never looks at one again. It has code to delete
// them (cleanupSnapdir in etcdserver/api/snap/snapshotter.go), but its start does not call that.
//
// No etcd may be running on the directory. A copy only counts once it has been
// renamed to "db", so the database holds all that a leftover does.
func removeLeftovers(dir datadir.Dir, log *zap.Logger) {
	database, err := os.Stat(etcddir.ToBackendFileName(dir.Etcd()))
	if err != nil || database.Size() == 0 {
		return // The database is lost, and a leftover may be all that remains of it.
	}
	folder := etcddir.ToSnapDir(dir.Etcd())
	entries, _ := os.ReadDir(folder) // etcd reports a folder that it cannot read.
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !halfDefragmented.MatchString(entry.Name()) {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		if err := os.Remove(path); err != nil {
			log.Warn("cannot delete what an interrupted defragmentation left behind", zap.Error(err))
			continue
		}
		log.Warn("deleted what an interrupted defragmentation left behind", zap.String("path", path))
	}
}

// startUnlessLocked gives up if another program has taken the database since it was
// found free. etcd would wait for it without end, and logs no warning (OpenBackend in
// storage/backend.go). After an error etcd may still be waiting, so the process must exit.
func startUnlessLocked(dir datadir.Dir, cfg *embed.Config) (*embed.Etcd, error) {
	type result struct {
		etcd *embed.Etcd
		err  error
	}
	started := make(chan result, 1)
	go func() {
		etcd, err := embed.StartEtcd(cfg)
		started <- result{etcd, err}
	}()
	for {
		select {
		case outcome := <-started:
			return outcome.etcd, outcome.err
		case <-time.After(lockPatience):
		}
		if lock := etcdfile.FindRival(dir); lock != nil {
			return nil, lock
		}
	}
}

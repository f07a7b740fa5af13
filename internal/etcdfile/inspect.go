package etcdfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// growthStep is by how much a database's file may be longer than the database.
const growthStep = 16 << 20

// Inspect reads whose data the etcd directory holds. An error means that it could not look, which must never be taken
// for an empty or damaged directory.
func Inspect(dir datadir.Dir) (cluster.Data, error) {
	var data cluster.Data
	var err error
	data.Present, err = holdsAFile(dir.Etcd())
	if err != nil {
		return data, err
	}
	if database, err := os.Stat(databasePath(dir)); err == nil {
		// bbolt grows its file in steps, and the quota counts only the part in use.
		data.DBSize = max(0, database.Size()-growthStep)
	}
	err = inspectWAL(dir, &data)
	return data, err
}

// holdsAFile looks at any depth. A folder that does not exist holds none.
func holdsAFile(folder string) (found bool, err error) {
	// With the slash, the walk follows a folder that is a symbolic link.
	err = filepath.WalkDir(folder+"/", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			found = true
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return found, nil
	}
	return found, err
}

// inspectWAL adds to data whose log it is, and whether it may hold a committed entry. In doubt it says that it may,
// because only data without one can be given up.
func inspectWAL(dir datadir.Dir, data *cluster.Data) error {
	segments, err := Segments(dir)
	if err != nil || len(segments) == 0 {
		return err
	}
	first, err := OpenWAL(segments[0])
	if err != nil {
		return err
	}
	defer first.Close()
	err = DamageFromReader(readHead(first, data))
	if err != nil && !IsDamage(err) {
		return err
	}
	unreadable := err != nil
	if unreadable && data.MemberID == 0 {
		data.Damage = datadir.Readable(fmt.Sprintf("read %s: %v", segments[0], err))
	}
	if unreadable || len(segments) > 1 {
		data.Committed = true
	}
	return nil
}

// readHead reads a WAL segment up to the first sign of a committed entry.
func readHead(segment *WAL, data *cluster.Data) error {
	for record, err := range segment.Records() {
		if err != nil {
			return err
		}
		switch record.GetType() {
		case wal.MetadataType:
			var metadata pb.Metadata
			if err := proto.Unmarshal(record.GetData(), &metadata); err != nil {
				return err
			}
			data.ClusterID = cluster.ID(metadata.GetClusterID())
			data.MemberID = cluster.ID(metadata.GetNodeID())
		case wal.StateType:
			var state raftpb.HardState
			if err := proto.Unmarshal(record.GetData(), &state); err != nil {
				return err
			}
			if state.GetCommit() > 0 {
				data.Committed = true
				return nil
			}
		}
	}
	if data.MemberID == 0 {
		return errors.New("it does not say which member it belongs to")
	}
	return nil
}

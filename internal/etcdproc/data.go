package etcdproc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// growthStep is by how much a database's file may be longer than the database.
const growthStep = 16 << 20

// Inspect reads whose data the etcd directory holds. An error means that it
// could not look, which must never be taken for an empty or damaged directory.
func Inspect(dir datadir.Dir) (cluster.Data, error) {
	var data cluster.Data
	err := filepath.WalkDir(dir.Etcd()+"/", func(_ string, entry fs.DirEntry, err error) error {
		data.Present = data.Present || err == nil && !entry.IsDir()
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	database, err := os.Stat(etcddir.ToBackendFileName(dir.Etcd()))
	if err == nil {
		// bbolt grows its file in steps, and the quota counts only the part in use.
		data.DBSize = max(0, database.Size()-growthStep)
	}
	segments, err := etcdfile.Segments(dir)
	if err != nil || len(segments) == 0 {
		return data, err
	}
	first, err := etcdfile.OpenWAL(segments[0])
	if err != nil {
		return data, err
	}
	defer first.Close()
	err = etcdfile.DamageFromReader(readHead(first, &data))
	if err != nil && !etcdfile.IsDamage(err) {
		return data, err
	}
	if err != nil {
		data.Committed = true
		if data.MemberID == 0 {
			data.Damage = datadir.Readable(fmt.Sprintf("read %s: %v", segments[0], err))
		}
	}
	data.Committed = data.Committed || len(segments) > 1
	return data, nil
}

// readHead reads a WAL segment up to the first sign of a committed entry.
func readHead(segment *etcdfile.WAL, data *cluster.Data) error {
	for record, err := range segment.Records() {
		if err != nil {
			return err
		}
		switch record.GetType() {
		case wal.MetadataType:
			var meta pb.Metadata
			if err := proto.Unmarshal(record.GetData(), &meta); err != nil {
				return err
			}
			data.ClusterID, data.MemberID = cluster.ID(meta.GetClusterID()), cluster.ID(meta.GetNodeID())
		case wal.StateType:
			var state raftpb.HardState
			if err := proto.Unmarshal(record.GetData(), &state); err != nil {
				return err
			}
			if data.Committed = state.GetCommit() > 0; data.Committed {
				return nil
			}
		}
	}
	if data.MemberID == 0 {
		return errors.New("it does not say whose it is")
	}
	return nil
}

// checkRoom keeps a new log off a disk that has no room for its two segments.
func checkRoom(dir datadir.Dir) error {
	if free, err := dir.FreeBytes(); err == nil && free < 2*uint64(wal.SegmentSizeBytes) { //nolint:gosec // A positive constant.
		return problem.OfFullDisk(fmt.Sprintf("%d MB are free in %s", free/1e6, dir))
	}
	return nil
}

// Prepare gives an admitted node an empty log under its IDs, atomically.
//
// etcd then starts as on any restart, and the leader fills the log. etcd's own
// way to join is worse on three counts: it needs the exact member list of that
// instant; it waits seven seconds for each silent member, so that joiners stall
// each other; and it leaves no moment at which to record that the ID is in use.
func Prepare(dir datadir.Dir, clusterID, memberID cluster.ID) error {
	if data, err := Inspect(dir); err != nil || data.Present {
		return errors.Join(err, fmt.Errorf("%s is not empty", datadir.Readable(dir.Etcd())))
	}
	if err := checkRoom(dir); err != nil {
		return err
	}
	staging := dir.Etcd() + ".new"
	walDir := etcddir.ToWALDir(staging)
	meta, err := proto.Marshal(&pb.Metadata{ClusterID: new(uint64(clusterID)), NodeID: new(uint64(memberID))})
	if err = errors.Join(err, os.RemoveAll(staging), datadir.MakeDir(filepath.Dir(walDir))); err != nil {
		return err
	}
	log, err := wal.Create(zap.NewNop(), walDir, meta)
	if err != nil {
		_ = os.RemoveAll(staging) // It may be what filled the disk.
		return err
	}
	// The etcd directory holds no file, so this removes empty folders at most.
	if err := errors.Join(log.Close(), os.RemoveAll(dir.Etcd())); err != nil {
		return err
	}
	return datadir.Rename(staging, dir.Etcd())
}

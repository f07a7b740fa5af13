package etcdproc

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Prepare gives an admitted node an empty WAL under its IDs, atomically. etcd then starts as on any restart, and the
// leader fills the log.
//
// etcd's own way to join (bootstrapExistingClusterNoWAL in etcdserver/bootstrap.go) has three faults:
//
//   - It needs the exact member list of that instant.
//   - It waits seven seconds for each silent member, so that joiners stall each other.
//   - It leaves no moment at which to note in the state file that the member ID is in use.
func Prepare(dir datadir.Dir, clusterID, memberID cluster.ID) error {
	data, err := etcdfile.Inspect(dir)
	if err != nil || data.Present {
		return errors.Join(err, fmt.Errorf("%s is not empty", datadir.Readable(dir.Etcd())))
	}
	if err := checkRoom(dir); err != nil {
		return err
	}
	staging := dir.Etcd() + ".new"
	if err := createEmptyWAL(staging, clusterID, memberID); err != nil {
		return err
	}
	// Inspect found no file in the etcd directory, so this removes empty folders at most.
	if err := os.RemoveAll(dir.Etcd()); err != nil {
		return err
	}
	return datadir.Rename(staging, dir.Etcd())
}

// createEmptyWAL makes staging an etcd directory that holds nothing else. It replaces what an earlier try left there.
func createEmptyWAL(staging string, clusterID, memberID cluster.ID) error {
	metadata, err := proto.Marshal(&pb.Metadata{ClusterID: new(uint64(clusterID)), NodeID: new(uint64(memberID))})
	if err != nil {
		return err
	}
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	walDir := etcddir.ToWALDir(staging)
	if err := datadir.MakeDir(filepath.Dir(walDir)); err != nil {
		return err
	}
	log, err := wal.Create(zap.NewNop(), walDir, metadata)
	if err != nil {
		_ = os.RemoveAll(staging) // It may be what filled the disk.
		return err
	}
	return log.Close()
}

// checkRoom keeps a new WAL off a disk that has no room for it. etcd allocates two segments in full at once.
func checkRoom(dir datadir.Dir) error {
	needed := 2 * uint64(wal.SegmentSizeBytes) //nolint:gosec // A positive constant.
	if free, err := dir.FreeBytes(); err == nil && free < needed {
		return problem.OfFullDisk(fmt.Sprintf("%d MB are free in %s", free/1e6, dir))
	}
	return nil
}

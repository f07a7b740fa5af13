package etcdfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// walk visits the WAL's entries and snapshot marks as they were written.
func walk(dir datadir.Dir, entry func(*raftpb.Entry), snapshot func(*walpb.Snapshot)) error {
	paths, err := Segments(dir)
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		return Damage("the etcd directory has no WAL")
	}
	log, err := OpenWAL(paths...)
	if err != nil {
		return err
	}
	defer log.Close()
	for record, err := range log.Records() {
		if log.Torn(err) {
			break // It was never synced, and so never acknowledged.
		} else if err != nil {
			return fmt.Errorf("read the WAL: %w", err)
		}
		switch record.GetType() {
		case wal.EntryType:
			e := new(raftpb.Entry)
			if err := proto.Unmarshal(record.GetData(), e); err != nil {
				return Damage("read the WAL: %w", err)
			}
			entry(e)
		case wal.SnapshotType:
			mark := new(walpb.Snapshot)
			if err := proto.Unmarshal(record.GetData(), mark); err != nil {
				return Damage("read the WAL: %w", err)
			}
			snapshot(mark)
		}
	}
	return nil
}

// outline is a log without its data.
type outline struct {
	// entries are in order. Those that a later leader overwrote are gone.
	entries []line
	// snapshot is the last mark. received is the last for a database that the
	// leader sent, whose writes are not among the entries.
	snapshot, received line
}

type line struct {
	index, term uint64
	// write means that the entry may raise the revision.
	write bool
}

func readOutline(dir datadir.Dir) (o outline, err error) {
	err = walk(dir, func(e *raftpb.Entry) {
		for len(o.entries) > 0 && o.entries[len(o.entries)-1].index >= e.GetIndex() {
			o.entries = o.entries[:len(o.entries)-1]
		}
		r := request(e)
		write := r.GetPut() != nil || r.GetDeleteRange() != nil || r.GetTxn() != nil || r.GetLeaseRevoke() != nil
		o.entries = append(o.entries, line{e.GetIndex(), e.GetTerm(), write})
	}, func(mark *walpb.Snapshot) {
		o.snapshot = line{index: mark.GetIndex(), term: mark.GetTerm()}
		if n := len(o.entries); n == 0 || o.entries[n-1].index < o.snapshot.index {
			o.received = o.snapshot
		}
	})
	return o, err
}

// request returns what an entry asks of the store, or nil.
func request(e *raftpb.Entry) *pb.InternalRaftRequest {
	r := new(pb.InternalRaftRequest)
	if e.GetType() != raftpb.EntryNormal || len(e.GetData()) == 0 || proto.Unmarshal(e.GetData(), r) != nil {
		return nil
	}
	return r
}

// after returns the entries that a database lacks. One from an earlier term than
// the database's is left over from before the leader sent that database.
func (o outline) after(h head) []line {
	return slices.DeleteFunc(slices.Clone(o.entries), func(l line) bool { return l.index <= h.index || l.term < h.term })
}

func writesIn(lines []line) (count int64) {
	for _, l := range lines {
		if l.write {
			count++
		}
	}
	return count
}

// newestDatabase finds the member's database, or one that the leader had sent and
// that a crash kept from taking its place.
func newestDatabase(dir datadir.Dir) (path string, h head, err error) {
	path = etcddir.ToBackendFileName(dir.Etcd())
	if h, err = readHead(path); errors.Is(err, fs.ErrNotExist) {
		h, err = head{revision: 1}, nil
	}
	folder := etcddir.ToSnapDir(dir.Etcd())
	received, _ := fs.Glob(os.DirFS(folder), "*.snap.db")
	for _, name := range received {
		other := filepath.Join(folder, name)
		theirs, otherErr := readHead(other)
		if otherErr != nil && !IsDamage(otherErr) {
			return other, h, otherErr // It may be the newest, so no other can stand in.
		}
		if otherErr == nil && theirs.index > h.index {
			path, h = other, theirs
		}
	}
	return path, h, err
}

// CheckLog fails if a stopped member's WAL has lost records, where etcd would not
// notice and a crash cannot be the cause. It runs in the caller's process.
func CheckLog(dir datadir.Dir) error {
	tail, err := CheckTail(dir)
	if err != nil || !tail.Full {
		return err
	}
	// In general a follower's database may be ahead of its log, since it applies a
	// write while saving it. But the write that filled a segment is in that segment.
	if h, err := readHead(etcddir.ToBackendFileName(dir.Etcd())); err == nil && h.index > tail.Index {
		return Damage("the WAL lacks its last file: it ends at entry %d, and the database at %d", tail.Index, h.index)
	}
	return nil
}

// End reads where a member's log ends. A running etcd has its database locked, so
// its status says what that holds.
func End(ctx context.Context, dir datadir.Dir, status cluster.EtcdStatus) (cluster.LogEnd, error) {
	j := endJob{Dir: dir}
	if status.State != cluster.EtcdStopped && status.Revision > 0 {
		j.Applied, j.Revision = status.Applied, status.Revision
	}
	return run[cluster.LogEnd](ctx, job{End: &j})
}

type endJob struct {
	Dir      datadir.Dir
	Applied  uint64
	Revision int64
}

func (j endJob) run() (cluster.LogEnd, error) {
	if j.Revision == 0 { // Otherwise the writer is this node's own etcd.
		if lock := findWriter(j.Dir); lock != nil {
			return cluster.LogEnd{}, lock.problem()
		}
	}
	o, err := readOutline(j.Dir)
	h := head{index: max(j.Applied, o.snapshot.index), revision: j.Revision}
	if err == nil && j.Revision == 0 {
		_, h, err = newestDatabase(j.Dir)
		err = cmp.Or(err, CheckLog(j.Dir))
	}
	end := cluster.LogEnd{Term: o.snapshot.term, Index: o.snapshot.index}
	if n := len(o.entries); n > 0 {
		if last := (cluster.LogEnd{Term: o.entries[n-1].term, Index: o.entries[n-1].index}); last.After(end) {
			end = last
		}
	}
	end.Revision = h.revision + writesIn(o.after(h))
	return end, err
}

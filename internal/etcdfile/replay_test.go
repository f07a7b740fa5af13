package etcdfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/backend"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// logged returns a member's directory whose WAL has three segments, and in the end
// puts a, b and c, and deletes a key that is not there. Only a is known committed.
func logged(t *testing.T) (dir datadir.Dir, segments []string) {
	size := wal.SegmentSizeBytes
	wal.SegmentSizeBytes = 4096
	t.Cleanup(func() { wal.SegmentSizeBytes = size })
	dir = datadir.Dir(t.TempDir())
	folder := etcddir.ToWALDir(dir.Etcd())
	log := must(wal.Create(zap.NewNop(), folder, nil))
	put := func(key string, size int) *pb.InternalRaftRequest {
		return &pb.InternalRaftRequest{ID: 1, Put: &pb.PutRequest{Key: []byte(key), Value: make([]byte, size)}}
	}
	for _, e := range []struct {
		index, term uint64
		request     *pb.InternalRaftRequest
	}{
		{1, 1, put("a", 5000)}, {2, 1, put("overwritten", 1)}, {3, 1, put("overwritten too", 5000)},
		{2, 2, put("b", 1)}, {3, 2, put("c", 1)},
		{4, 2, &pb.InternalRaftRequest{ID: 1, DeleteRange: &pb.DeleteRangeRequest{Key: []byte("absent")}}},
	} {
		entry := &raftpb.Entry{Index: &e.index, Term: &e.term, Data: must(proto.Marshal(e.request))}
		must(0, log.Save(&raftpb.HardState{Term: &e.term, Commit: new(uint64(1))}, []*raftpb.Entry{entry}))
	}
	must(0, log.Close())
	segments = must(Segments(dir))
	if len(segments) != 3 {
		t.Fatal("the segments are", segments)
	}
	return dir, segments
}

func TestReplayAppliesTheWholeLogAndNothingOverwritten(t *testing.T) {
	dir, _ := logged(t)
	to := filepath.Join(string(dir), "copy")
	if at := must(replayJob{Dir: dir, To: to, Needed: true}.run()); at != (cluster.Position{Revision: 4, Term: 2}) {
		t.Error("the position is", at)
	}
	got := must(check(to))
	if got != (Contents{Revision: 4, Keys: 3}) || strings.Contains(string(must(os.ReadFile(to))), "overwritten") {
		t.Error("the copy has", got)
	}
	// Without applying it, the idle delete cannot be told from a real one.
	if end := must(endJob{Dir: dir}.run()); end != (cluster.LogEnd{Term: 2, Index: 4, Revision: 5}) {
		t.Error("the log ends at", end)
	}
}

func TestOnlyTheLastSegmentMayBeTorn(t *testing.T) {
	for i, wantEntries := range []int{0, 0, 3} {
		dir, segments := logged(t)
		text := string(must(os.ReadFile(segments[i])))
		cut := len(text) - 100
		if i == 2 {
			cut = strings.Index(text, "absent")
		}
		must(0, os.Truncate(segments[i], int64(cut)))
		if o, err := readOutline(dir); (err != nil) != (wantEntries == 0) || err == nil && len(o.entries) != wantEntries {
			t.Errorf("with segment %d cut short: %v, %v", i, o.entries, err)
		}
	}
}

func TestLostRecordsAreNoticed(t *testing.T) {
	for want, harm := range map[string]func(last string) error{
		"goes on after that": func(last string) error {
			segment := must(os.ReadFile(last))
			clear(segment[32:40]) // The length of the third record.
			return os.WriteFile(last, segment, 0o600)
		},
		"at the start of":     func(last string) error { return os.Truncate(last, 0) },
		"lacks its last file": os.Remove,
	} {
		dir, segments := logged(t)
		applied(dir, 4)
		must(0, CheckLog(dir))
		must(0, harm(segments[2]))
		_, replayErr := replayJob{Dir: dir, To: filepath.Join(string(dir), "copy")}.run()
		_, endErr := endJob{Dir: dir}.run()
		for _, err := range []error{CheckLog(dir), replayErr, endErr} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestCrashBeforeTheNextSegmentIsNoDamage(t *testing.T) {
	dir, segments := logged(t)
	applied(dir, 2)
	must(0, os.Remove(segments[2]))
	if err := CheckLog(dir); err != nil {
		t.Error(err)
	}
}

// applied gives the member an empty database that has applied so many entries.
func applied(dir datadir.Dir, index uint64) {
	must(0, os.MkdirAll(etcddir.ToSnapDir(dir.Etcd()), 0o700))
	be := backend.NewDefaultBackend(zap.NewNop(), etcddir.ToBackendFileName(dir.Etcd()))
	tx := be.BatchTx()
	tx.LockOutsideApply()
	tx.UnsafeCreateBucket(schema.Key)
	schema.UnsafeCreateMetaBucket(tx)
	schema.UnsafeUpdateConsistentIndex(tx, index, 1)
	tx.Unlock()
	must(0, be.Close())
}

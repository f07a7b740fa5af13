package etcdproc

import (
	"fmt"
	"io"
	"log"
	"path/filepath"
	"testing"

	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// A whole etcd would end the test's process, so these tests get the words from the parts of it that say them.

func TestRaftPanicsInTheseWordsOnARolledBackLog(t *testing.T) {
	node, err := raft.NewRawNode(&raft.Config{
		ID: 1, ElectionTick: 10, HeartbeatTick: 1, MaxInflightMsgs: 1,
		Storage: raft.NewMemoryStorage(), Logger: &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		cause := fmt.Sprint(recover())
		if kind := classify(ending{cluster.ExitCrashed, cause}, false); kind != cluster.ExitRolledBack {
			t.Errorf("raft panics with %q, which counts as %s", cause, kind)
		}
	}()
	_ = node.Step(&raftpb.Message{
		Type: raftpb.MsgHeartbeat.Enum(), From: new(uint64(2)), To: new(uint64(1)), Term: new(uint64(1)),
		Commit: new(uint64(9)),
	})
}

func TestALockedWALFailsInTheseWords(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "wal")
	holder, err := wal.Create(zap.NewNop(), dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer holder.Close()
	_, err = wal.Open(zap.NewNop(), dir, &walpb.Snapshot{})
	if kind := classify(ending{cluster.ExitCrashed, fmt.Sprint(err)}, false); kind != cluster.ExitLocked {
		t.Errorf("etcd says %q, which counts as %s", err, kind)
	}
}

package etcdfile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// TestMain lets the test binary be its own helper process.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == Command {
		os.Exit(Main())
	}
	wal.SegmentSizeBytes = 64 << 10 // The real 64 MB would make every sample slow to write.
	os.Exit(m.Run())
}

// files is a stopped member with four entries in its log, two of them applied.
type files struct {
	dir      datadir.Dir
	database string
	segments []string
}

func newFiles(t *testing.T) files {
	dir, segments := logged(t)
	applied(dir, 2)
	return files{dir, etcddir.ToBackendFileName(dir.Etcd()), segments}
}

func overwrite(path string, offset int64, length int) {
	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	defer file.Close()
	must(file.WriteAt(bytes.Repeat([]byte{0xa5}, length), offset))
}

func (f files) put(bucket, key, value string) {
	db := must(bbolt.Open(f.database, 0o600, nil))
	defer db.Close()
	must(0, db.Update(func(tx *bbolt.Tx) error {
		return must(tx.CreateBucketIfNotExists([]byte(bucket))).Put([]byte(key), []byte(value))
	}))
}

// commit adds to the log that so many entries are committed, and a snapshot there.
func (f files) commit(index uint64, snapshot bool) {
	start := &walpb.Snapshot{Index: new(uint64(0)), Term: new(uint64(0))}
	log := must(wal.Open(zap.NewNop(), etcddir.ToWALDir(f.dir.Etcd()), start))
	defer log.Close()
	_, _, _, err := log.ReadAll()
	must(0, err)
	term := new(uint64(2))
	if snapshot {
		must(0, log.SaveSnapshot(&walpb.Snapshot{Index: &index, Term: term, ConfState: &raftpb.ConfState{}}))
	}
	must(0, log.Save(&raftpb.HardState{Term: term, Commit: &index}, nil))
}

func TestWhatEtcdRecoversFromIsSound(t *testing.T) {
	for name, change := range map[string]func(files){
		"nothing":           func(files) {},
		"no database yet":   func(f files) { must(0, os.Remove(f.database)) },
		"an empty database": func(f files) { must(0, os.Truncate(f.database, 0)) },
		"a database from a start that failed early": func(f files) {
			must(0, os.Remove(f.database))
			must(0, must(bbolt.Open(f.database, 0o600, nil)).Close())
		},
		"a torn last write": func(f files) {
			cut := bytes.Index(must(os.ReadFile(f.segments[2])), []byte("absent"))
			must(0, os.Truncate(f.segments[2], int64(cut)))
		},
		"a snapshot that the database has": func(f files) { f.commit(2, true) },
		"a received database that is not in place": func(f files) {
			f.commit(9, true)
			must(0, os.Link(f.database, filepath.Join(filepath.Dir(f.database), fmt.Sprintf("%016x.snap.db", 9))))
		},
		"somebody's file among the segments": func(f files) {
			must(0, os.WriteFile(filepath.Join(filepath.Dir(f.segments[0]), "copy.wal"), []byte("notes"), 0o600))
		},
	} {
		f := newFiles(t)
		change(f)
		if err := Examine(t.Context(), f.dir); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWhatEtcdDiesOnIsFound(t *testing.T) {
	page := os.Getpagesize()
	for name, harm := range map[string]func(files){
		"the database's head": func(f files) { overwrite(f.database, 0, 2*page) },
		"the database's pages": func(f files) {
			overwrite(f.database, int64(2*page), int(must(os.Stat(f.database)).Size())-2*page)
		},
		"a database cut short": func(f files) { must(0, os.Truncate(f.database, int64(2*page))) },
		"a client's key":       func(f files) { f.put("key", "\x00\x00\x00\x00\x00\x00\x00\x02_12345678", "\xff") },
		"a member":             func(f files) { f.put("members", "a1", `{"id":1`) },
		"a member's address": func(f files) {
			f.put("members", "a1", `{"id":161,"peerURLs":["httqs://10.0.0.1:2380"]}`)
		},
		"a removed member":             func(f files) { f.put("members_removed", "a?", "removed") },
		"a lease":                      func(f files) { f.put("lease", "12345678", "\xff") },
		"a user":                       func(f files) { f.put("authUsers", "root", "\xff") },
		"the cluster's version":        func(f files) { f.put("cluster", "clusterVersion", "3.?") },
		"an older database":            func(f files) { f.commit(4, true) },
		"a record in the log":          func(f files) { overwrite(f.segments[0], 1000, 8) },
		"an early segment cut short":   func(f files) { must(0, os.Truncate(f.segments[0], 1000)) },
		"a lost first segment":         func(f files) { must(0, os.Remove(f.segments[0])) },
		"a lost middle segment":        func(f files) { must(0, os.Remove(f.segments[1])) },
		"a commit past the log's end":  func(f files) { f.commit(5, false) },
		"a lost database, and no copy": func(f files) { f.commit(2, true); must(0, os.Remove(f.database)) },
	} {
		f := newFiles(t)
		harm(f)
		if err := Examine(t.Context(), f.dir); !IsDamage(err) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestWhatCannotBeReadIsNoDamage(t *testing.T) {
	// A folder in a file's place fails each read, even for root.
	unreadable := func(path string) {
		must(0, os.Remove(path))
		must(0, os.MkdirAll(filepath.Join(path, "not-empty"), 0o700))
	}
	for name, change := range map[string]func(files){
		"the database":     func(f files) { unreadable(f.database) },
		"the last segment": func(f files) { unreadable(f.segments[2]) },
		"a newer etcd's":   func(f files) { f.put("meta", "storageVersion", "9.0.0") },
	} {
		f := newFiles(t)
		change(f)
		if err := Examine(t.Context(), f.dir); err == nil || IsDamage(err) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOnlyACrashWhileDecodingIsAFinding(t *testing.T) {
	const stack = "\n\ngoroutine 1 [running]:\ngo.etcd.io/bbolt.(*Tx).page(...)\n"
	reading, writing := job{Examine: "/data"}, job{Replay: &replayJob{}}
	for _, c := range []struct {
		job    job
		stderr string
		want   bool
	}{
		{reading, "panic: assertion failed: Page expected to be: 4" + stack, true},
		{reading, "unexpected fault address 0x7f00\nfatal error: fault" + stack, true},
		{reading, "", false},
		{reading, "fatal error: runtime: out of memory" + stack, false},
		{reading, "panic: mmap: cannot allocate memory" + stack, false},
		{reading, "runtime: failed to create new OS thread\nfatal error: newosproc" + stack, false},
		{reading, "SIGQUIT: quit" + stack, false},
		{reading, "panic: a bug of our own\n\ngoroutine 1 [running]:\nmain.main()\n", false},
		{writing, "panic: failed to open database" + stack, false},
	} {
		if err := c.job.explainMissingReply(c.stderr, errors.New("signal: killed")); IsDamage(err) != c.want {
			t.Errorf("%q gives %v", c.stderr, err)
		}
	}
	err := writing.explainMissingReply("failed to commit tx: no space left on device", nil)
	if p := problem.Of(err, problem.EtcdFailed); p.Reason != problem.DiskFull || !strings.Contains(p.Cause, "commit") {
		t.Errorf("a full disk gives %+v", p)
	}
}

package etcdproc

import (
	"bytes"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestExitsAreNamedByEtcdsLastWords(t *testing.T) {
	for cause, want := range map[string]cluster.ExitKind{
		"failed to read WAL, cannot be repaired: walpb: crc mismatch":                cluster.ExitCrashed,
		"panic: freepages: failed to get all reachable pages":                        cluster.ExitCrashed,
		"tocommit(9) is out of range [lastIndex(4)]. Was the raft log corrupted":     cluster.ExitRolledBack,
		"failed to save Raft hard state and entries: no space left on device":        cluster.ExitDiskFull,
		"failed to commit tx: disk quota exceeded":                                   cluster.ExitDiskFull,
		"listen tcp 127.0.0.1:2380: bind: address already in use":                    cluster.ExitPortInUse,
		"failed to open database: open member/snap/db: permission denied":            cluster.ExitEnvironment,
		"cannot access data directory: open etcd/.touch: read-only file system":      cluster.ExitEnvironment,
		"failed to open WAL: fileutil: file already locked":                          cluster.ExitLocked,
		"fatal error: runtime: out of memory":                                        cluster.ExitEnvironment,
		"failed to purge wal file: open member/wal: too many open files":             cluster.ExitEnvironment,
		"invalid downgrade; server version is lower than determined cluster version": cluster.ExitEnvironment,
	} {
		if got := classify(ending{cluster.ExitCrashed, cause}, false); got != want {
			t.Errorf("%q: got %s, want %s", cause, got, want)
		}
	}
	if got := classify(ending{"no-such-kind", "tocommit(9)"}, false); got != cluster.ExitEnvironment {
		t.Errorf("an unknown kind is %s", got)
	}
	if got := classify(ending{cluster.ExitCrashed, "fatal error: fault"}, true); got != cluster.ExitDiskFull {
		t.Errorf("a fault on a full disk is %s", got)
	}
	if got := classify(ending{cluster.ExitCrashed, "tocommit(9) is out of range"}, true); got != cluster.ExitRolledBack {
		t.Errorf("a rollback on a full disk is %s", got)
	}
}

func TestRelayKeepsTheFirstFatalLineAndSaysThingsOnce(t *testing.T) {
	var out bytes.Buffer
	relay := newLogRelay(zerolog.New(&out).Level(zerolog.InfoLevel))
	const log = `{"level":"warn","msg":"slow fdatasync","took":"2s"}
{"level":"warn","msg":"slow fdatasync","took":"3s"}
{"level":"warn","msg":"prober detected unhealthy status"}
{"level":"panic","msg":"failed to open database","error":"invalid database"}
panic: failed to open database
goroutine 1 [running]:`
	for range 2 {
		if got := relay.copy(strings.NewReader(log)); got != "failed to open database: invalid database" {
			t.Fatalf("the cause is %q", got)
		}
	}
	if want := `{"level":"warn","component":"etcd","took":"2s","message":"slow fdatasync"}` + "\n"; out.String() != want {
		t.Fatalf("logged %s", &out)
	}
}

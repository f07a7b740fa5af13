package etcdfile

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

func TestLocksThatStopEtcdAreFound(t *testing.T) {
	f := newFiles(t)
	if lock := FindLock(f.dir); lock != nil {
		t.Fatal("free files have the lock", lock)
	}

	reader := must(bbolt.Open(f.database, 0o400, &bbolt.Options{ReadOnly: true}))
	if lock := FindLock(f.dir); lock == nil || lock.Path != f.database {
		t.Error("with a reader of the database the lock is", lock)
	}
	if lock := FindRival(f.dir); lock != nil {
		t.Error("this process is its own rival:", lock)
	}
	if err := Examine(t.Context(), f.dir); err != nil {
		t.Error("a reader disturbs the examination:", err)
	}
	must(0, reader.Close())

	defer must(fileutil.TryLockFile(f.segments[2], os.O_RDWR, 0o600)).Close()
	if lock := FindLock(f.dir); lock == nil || lock.Path != f.segments[2] {
		t.Error("with a writer of the WAL the lock is", lock)
	}
}

// The files of a program that is writing may look damaged, as this WAL does.
func TestEveryJobNamesAWriterAndFindsNoDamage(t *testing.T) {
	f := newFiles(t)
	overwrite(f.segments[0], 1000, 8)
	defer must(bbolt.Open(f.database, 0o600, nil)).Close()

	_, checkErr := Check(t.Context(), f.database)
	_, endErr := End(t.Context(), f.dir, cluster.EtcdStatus{EtcdSummary: cluster.EtcdSummary{State: cluster.EtcdStopped}})
	_, replayErr := Replay(t.Context(), f.dir, f.database+".copy")
	want := fmt.Sprintf("%s is locked by process %d", f.database, os.Getpid())
	for _, err := range []error{checkErr, endErr, replayErr, Examine(t.Context(), f.dir)} {
		if err == nil || IsDamage(err) || !strings.Contains(problem.Of(err, "").Cause, want) {
			t.Errorf("got %#v, want %q", err, want)
		}
	}
}

func TestOnlyTheHolderOfThisFileIsNamed(t *testing.T) {
	const locks = `1: POSIX  ADVISORY  WRITE 11 08:01:1234 0 EOF
2: FLOCK  ADVISORY  WRITE 12 08:02:1234 0 EOF
3: FLOCK  ADVISORY  READ 13 08:01:1234 0 EOF
3: -> FLOCK  ADVISORY  WRITE 14 08:01:1234 0 EOF
4: FLOCK  ADVISORY  READ 15 08:01:1234 0 EOF
`
	if got := holderIn(locks, "08:01:1234", 13); got != 15 {
		t.Error("the holder is", got)
	}
}

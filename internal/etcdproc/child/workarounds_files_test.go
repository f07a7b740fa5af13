package child

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

func TestOnlyEtcdsOwnLeftoversAreRemoved(t *testing.T) {
	for _, c := range []struct{ files, want []string }{
		{
			files: []string{"db", "db.tmp.4158922310", "db.tmp.7", "db.tmp.old", "db.tmp.7.bak", "db.backup"},
			want:  []string{"db", "db.backup", "db.tmp.1", "db.tmp.7.bak", "db.tmp.old"},
		},
		{files: []string{"db.tmp.7"}, want: []string{"db.tmp.1", "db.tmp.7"}},
	} {
		dir := datadir.Dir(t.TempDir())
		folder := etcddir.ToSnapDir(dir.Etcd())
		err := errors.Join(os.MkdirAll(folder, 0o700), os.Symlink("db", filepath.Join(folder, "db.tmp.1")))
		for _, name := range c.files {
			err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), []byte("data"), 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}

		removeLeftovers(dir, zap.NewNop())

		var left []string
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			left = append(left, entry.Name())
		}
		if !slices.Equal(left, c.want) {
			t.Errorf("of %v there remain %v", c.files, left)
		}
	}
}

func TestEtcdKeepsTheCopyOfAnInterruptedDefragmentation(t *testing.T) {
	before := startSoleVoter(t)
	before.server.HardStop()
	spec := before.spec
	leftover := filepath.Join(etcddir.ToSnapDir(spec.Dir.Etcd()), "db.tmp.123")
	must(t, os.WriteFile(leftover, []byte("data"), 0o600))

	spec.Found = false
	spec.PeerListen = unusedAddress()
	spec.ClientListen = []string{unusedAddress()}
	after := newServer(t, spec).start()
	elect(t, after)
	must(t, after.server.Defragment())
	if _, err := os.Stat(leftover); err != nil {
		t.Fatalf("etcd has deleted it (%v), so removeLeftovers is not needed", err)
	}
}

package child

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
)

// countingStore counts the values that are read from the database.
type countingStore struct {
	mvcc.KV
	values int
}

func (s *countingStore) Range(ctx context.Context, key, end []byte, o mvcc.RangeOptions) (*mvcc.RangeResult, error) {
	found, err := s.KV.Range(ctx, key, end, o)
	if err == nil && !o.FastKeysOnly {
		s.values += len(found.KVs)
	}
	return found, err
}

func TestOnlyTheWantedRecordsAreReadAndEachOnlyOnce(t *testing.T) {
	database := backend.NewDefaultBackend(zap.NewNop(), filepath.Join(t.TempDir(), "db"))
	defer database.Close()
	store := &countingStore{KV: mvcc.NewStore(zap.NewNop(), database, &lease.FakeLessor{}, mvcc.StoreConfig{})}
	defer store.Close()
	put := func(id cluster.ID, name string) {
		store.Put(etcdfile.RecordKey(id), fmt.Appendf(nil, `{"memberID":"%s","name":"%s"}`, id, name), lease.NoLease)
	}
	const (
		named   cluster.ID = 0xf1_0000
		huge    cluster.ID = 0xf2_0000
		missing cluster.ID = 0xf3_0000
	)
	var cache recordCache
	want := func(values int, names ...string) {
		t.Helper()
		var got []string
		for _, record := range cache.read(store, []cluster.ID{named, huge, missing}) {
			got = append(got, record.Name)
		}
		if !slices.Equal(got, names) || store.values != values {
			t.Fatalf("got %v after reading %d values, want %v after %d", got, store.values, names, values)
		}
	}

	for id := range cluster.ID(5000) {
		put(id, "forged")
	}
	put(named, "a")
	put(huge, strings.Repeat("x", 1<<20))
	want(2, "a")

	put(7, "forged-again")
	want(2, "a")

	put(named, "b")
	want(3, "b")

	store.DeleteRange(etcdfile.RecordKey(named), nil)
	want(3)
}

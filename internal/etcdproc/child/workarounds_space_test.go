package child

import (
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

func TestCompactedSpaceCountsAsUsedUntilLaterWrites(t *testing.T) {
	const size = 1 << 20
	s := startSoleVoter(t, func(s *testServer) { s.cfg.BackendBatchInterval = aMoment / 10 })
	backend := s.server.Backend()
	// This is the last write that etcd makes by itself.
	eventually(t, "etcd has stored its version", func() bool { return s.server.StorageVersion() != nil })
	_, err := s.server.Put(t.Context(), &pb.PutRequest{Key: []byte("key"), Value: make([]byte, size)})
	must(t, err)
	must(t, s.put(t.Context()))
	backend.ForceCommit()
	// Without a reader, a race would decide whether the compaction's own commits release the pages.
	reader := backend.ConcurrentReadTx()
	must(t, s.compact(t.Context(), s.server.KV().Rev()))
	backend.ForceCommit()
	reader.RUnlock()

	time.Sleep(aMoment) // etcd's timer for commits fires several times.
	if backend.SizeInUse() < size {
		t.Fatal("etcd counts the space as free, so releaseFreedPages is not needed")
	}
	eventually(t, "the space counts as free", func() bool {
		s.releaseFreedPages()
		return backend.SizeInUse() < size
	})
}

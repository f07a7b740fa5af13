package etcdfile

import (
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"google.golang.org/protobuf/proto"
)

func TestARecoveryDeletesOnlyOurOwnRecords(t *testing.T) {
	history := []struct {
		key, value string
		stays      bool
	}{
		{"/etcd-supervisor/members/a1", "a client's junk, which our record replaced", false},
		{"/etcd-supervisor/notes", "a client's", true},
		{"/etcd-supervisor/members/junk", `{"memberID":"a1","name":"a"}`, true},
		{"/etcd-supervisor/members/b2", "not JSON", true},
		{"/data", "x", true},
		{"/etcd-supervisor/members/a1", `{"memberID":"a1","name":"a"}`, false},
	}
	revision := func(i int) []byte { return mvcc.RevToBytes(mvcc.Revision{Main: int64(i + 1)}, mvcc.NewRevBytes()) }
	db := must(bbolt.Open(filepath.Join(t.TempDir(), "db"), 0o600, nil))
	defer db.Close()
	must(0, db.Update(func(tx *bbolt.Tx) error {
		keys := must(tx.CreateBucket([]byte("key")))
		for i, write := range history {
			kv := &mvccpb.KeyValue{Key: []byte(write.key), Value: []byte(write.value)}
			must(0, keys.Put(revision(i), must(proto.Marshal(kv))))
		}
		if last := must(deleteMemberRecords(keys)); last != 5 {
			t.Error("the last revision is", last)
		}
		for i, write := range history {
			if stays := keys.Get(revision(i)) != nil; stays != write.stays {
				t.Errorf("%s = %s: stays is %v", write.key, write.value, stays)
			}
		}
		return nil
	}))
}

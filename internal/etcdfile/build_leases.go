package etcdfile

import (
	"slices"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"google.golang.org/protobuf/proto"
)

// dropLeases leaves a database as if all its leases had run out.
//
// A key with a lease goes with its whole history. etcd rebuilds its index from all the
// revisions that it finds (store.restore in storage/mvcc/kvstore.go), so an earlier
// value would otherwise return.
func dropLeases(tx *bbolt.Tx) error {
	keys := tx.Bucket(schema.Key.Name())
	leased, err := leasedKeys(keys)
	if err != nil {
		return err
	}
	var revisions [][]byte
	err = forEachWrite(keys, func(revision []byte, write *mvccpb.KeyValue) {
		if leased[string(write.GetKey())] {
			revisions = append(revisions, slices.Clone(revision))
		}
	})
	if err != nil {
		return err
	}
	if err := deleteRevisions(keys, revisions); err != nil {
		return err
	}
	if tx.Bucket(schema.Lease.Name()) == nil {
		return nil
	}
	return resetBucket(tx, schema.Lease.Name())
}

// leasedKeys returns the keys that have a lease. Only a key's latest value counts: an
// earlier one may have had a lease that the key has since lost.
func leasedKeys(keys *bbolt.Bucket) (map[string]bool, error) {
	leased := map[string]bool{}
	err := forEachWrite(keys, func(_ []byte, write *mvccpb.KeyValue) {
		if write.GetLease() != 0 {
			leased[string(write.GetKey())] = true
		} else {
			delete(leased, string(write.GetKey()))
		}
	})
	return leased, err
}

// forEachWrite goes through the history of all keys, oldest first.
//
// The bucket of keys maps a revision to what was written at it. A deletion is stored as
// a value with nothing but its key (storeTxnWrite.put and storeTxnWrite.delete in
// storage/mvcc/kvstore_txn.go).
func forEachWrite(keys *bbolt.Bucket, visit func(revision []byte, write *mvccpb.KeyValue)) error {
	return keys.ForEach(func(revision, value []byte) error {
		write := new(mvccpb.KeyValue)
		if err := proto.Unmarshal(value, write); err != nil {
			return err
		}
		visit(revision, write)
		return nil
	})
}

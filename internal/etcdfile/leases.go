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
// Only a key's latest value counts: an earlier one may have had a lease that the key
// has since lost. A key goes with its whole history, or that earlier value would return.
func dropLeases(tx *bbolt.Tx) error {
	keys := tx.Bucket(schema.Key.Name())
	leased := map[string]bool{}
	err := eachValue(keys, func(_ []byte, kv *mvccpb.KeyValue) {
		if kv.GetLease() != 0 {
			leased[string(kv.GetKey())] = true
		} else {
			delete(leased, string(kv.GetKey()))
		}
	})
	if err != nil {
		return err
	}

	var revisions [][]byte
	err = eachValue(keys, func(revision []byte, kv *mvccpb.KeyValue) {
		if leased[string(kv.GetKey())] {
			revisions = append(revisions, slices.Clone(revision))
		}
	})
	if err != nil {
		return err
	}
	for _, revision := range revisions {
		if err := keys.Delete(revision); err != nil {
			return err
		}
	}

	if tx.Bucket(schema.Lease.Name()) == nil {
		return nil
	}
	if err := tx.DeleteBucket(schema.Lease.Name()); err != nil {
		return err
	}
	_, err = tx.CreateBucket(schema.Lease.Name())
	return err
}

// eachValue goes through the history of all keys, oldest first. A deletion is a value
// with nothing but its key.
func eachValue(keys *bbolt.Bucket, do func(revision []byte, kv *mvccpb.KeyValue)) error {
	return keys.ForEach(func(revision, value []byte) error {
		kv := new(mvccpb.KeyValue)
		if err := proto.Unmarshal(value, kv); err != nil {
			return err
		}
		do(revision, kv)
		return nil
	})
}

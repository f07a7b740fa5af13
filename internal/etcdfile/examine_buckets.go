package etcdfile

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/coreos/go-semver/semver"
	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"google.golang.org/protobuf/proto"
)

// decodeBuckets decodes what etcd loads at its start, besides the clients' keys. bbolt
// has no checksums on its data, so a sound page may hold a value that etcd panics on.
//
// Each decoder below names the function in storage/schema that it stands in for.
func decodeBuckets(tx *bbolt.Tx) error {
	decoders := []struct {
		bucket []byte
		decode func(key, value []byte) error
	}{
		{schema.Meta.Name(), decodeConfState},
		{schema.Cluster.Name(), decodeClusterVersion},
		{schema.Members.Name(), decodeMember},
		{schema.MembersRemoved.Name(), decodeMemberID},
		{schema.Lease.Name(), decodeLease},
		{schema.Alarm.Name(), decodeAlarm},
		{schema.AuthUsers.Name(), decodeUser},
		{schema.AuthRoles.Name(), decodeRole},
	}
	for _, decoder := range decoders {
		bucket := tx.Bucket(decoder.bucket)
		if bucket == nil {
			continue
		}
		if err := bucket.ForEach(decoder.decode); err != nil {
			return Damage("an entry of its bucket %q is unreadable: %w", decoder.bucket, err)
		}
	}
	return nil
}

// decodeConfState stands in for UnsafeConfStateFromBackend in confstate.go. It checks
// only that the value is a JSON object.
func decodeConfState(key, value []byte) error {
	if !bytes.Equal(key, schema.MetaConfStateName) {
		return nil
	}
	return json.Unmarshal(value, new(map[string]any))
}

// decodeClusterVersion stands in for ClusterVersionFromBackend in membership.go.
func decodeClusterVersion(key, value []byte) error {
	if !bytes.Equal(key, schema.ClusterClusterVersionKeyName) {
		return nil
	}
	_, err := semver.NewVersion(string(value))
	return err
}

// decodeMember stands in for readMembersFromBackend in membership.go. etcd also panics
// later on a peer URL that it cannot parse (Transport.AddPeer in
// etcdserver/api/rafthttp/transport.go).
func decodeMember(key, value []byte) error {
	var member membership.Member
	if err := json.Unmarshal(value, &member); err != nil {
		return err
	}
	if _, err := types.NewURLs(member.PeerURLs); err != nil {
		return fmt.Errorf("the peer URLs of member %s: %w", key, err)
	}
	return decodeMemberID(key, nil)
}

// decodeMemberID stands in for mustParseMemberIDFromBytes in membership.go.
func decodeMemberID(key, _ []byte) error {
	_, err := types.IDFromString(string(key))
	return err
}

// decodeLease stands in for MustUnsafeGetAllLeases in lease.go.
func decodeLease(_, value []byte) error { return proto.Unmarshal(value, new(leasepb.Lease)) }

// decodeAlarm stands in for unsafeGetAllAlarms in alarm.go. An alarm is stored in the key.
func decodeAlarm(key, _ []byte) error { return proto.Unmarshal(key, new(pb.AlarmMember)) }

// decodeUser stands in for unsafeGetAllUsers in auth_users.go.
func decodeUser(_, value []byte) error { return proto.Unmarshal(value, new(authpb.User)) }

// decodeRole stands in for unsafeGetAllRoles in auth_roles.go.
func decodeRole(_, value []byte) error { return proto.Unmarshal(value, new(authpb.Role)) }

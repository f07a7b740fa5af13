package child

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"
)

// awaitKnownLeader holds back a starting member's read until the answer can arrive.
//
// raft drops every response from a member that it does not list (node.run in raft's node.go), and a joiner hears from
// its leader before it has applied the entry that lists it. etcd would ask again only after half a second
// (readIndexRetryTime in etcdserver/read/read.go).
func (m *member) awaitKnownLeader(ctx context.Context) error {
	for !m.isReady() && m.server.Lead() != 0 && !m.listsLeader() {
		if !sleep(ctx, sampleGap) {
			return ctx.Err()
		}
	}
	return nil
}

// listsLeader reports whether raft has applied the entry that made its leader a voter.
func (m *member) listsLeader() bool {
	status := m.raftStatus()
	_, listed := status.Config.Voters.IDs()[status.Lead]
	return listed
}

// hasApplied is right even when Server.AppliedIndex is not. etcd does not update that index when it installs a
// database from the leader (applySnapshot in etcdserver/server.go), but only with the next entry.
func (m *member) hasApplied(index uint64) bool {
	return isClosed(m.server.ApplyWait(index))
}

// refreshAppliedIndex is for a member whose applied index is out of date; see hasApplied.
//
// etcd refuses to propose anything while that index is more than 5,000 behind (exceedsRequestLimit in
// etcdserver/util.go). In an idle cluster no next entry comes, and the refusal lasts for ever. So this proposes an
// entry directly to raft. It only asks whether authentication is on, and changes nothing on any member.
func (m *member) refreshAppliedIndex(ctx context.Context) {
	committed := m.server.CommittedIndex()
	outOfDate := m.hasApplied(committed) && m.server.AppliedIndex() < committed
	if !outOfDate {
		return
	}
	entry, err := proto.Marshal(&pb.InternalRaftRequest{
		Header:     &pb.RequestHeader{ID: m.server.NextRequestID()},
		AuthStatus: &pb.AuthStatusRequest{},
	})
	if err == nil {
		_ = m.raft.Propose(ctx, entry) // After a failure, the next check of the quorum tries again.
	}
}

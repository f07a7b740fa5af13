package child

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver/apply"
	"go.etcd.io/raft/v3/raftpb"
)

// electSelf spares a sole voter the wait of up to a second for its own
// election. MsgTimeoutNow skips pre-vote, so it is for a sole voter only.
func (m *member) electSelf(ctx context.Context, found bool) {
	self := m.server.MemberID()
	for m.server.Lead() == 0 {
		switch voters := RosterOf(m.server.Cluster().Members(), nil).Voters(); {
		case len(voters) == 0 && found: // The list is not applied yet.
		case len(voters) != 1 || uint64(voters[0].ID) != uint64(self):
			return
		default:
			_ = m.server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: new(uint64(self)), To: new(uint64(self))})
		}
		if !sleep(ctx, 5*time.Millisecond) {
			return
		}
	}
}

var errRepublish = errors.New("a quorum answers but the member is not ready; publishing again")

// republish cures a seven-second stall. etcd becomes ready when it applies the
// proposal that publishes its name, and waits that long before proposing again.
// It never sees the proposal applied if that arrives inside a snapshot, which is
// usual for a joiner, or is dropped in an election. Failing the wait makes etcd
// propose again at once; publishing twice is harmless.
//
// Until it is ready etcd serves no client and the child makes no change, so the
// only waits in flight are etcd's own, which all take an apply.Result.
func (m *member) republish(ctx context.Context) {
	// Request IDs are consecutive, and only a few precede this one.
	first := m.server.NextRequestID() - 64
	for patience := 25 * time.Millisecond; !m.isReady(); patience = min(2*patience, 2*time.Second) {
		for !m.hasQuorum(ctx) {
			if !sleep(ctx, sampleGap) {
				return
			}
		}
		if !sleep(ctx, patience) {
			return
		}
		last := m.server.NextRequestID()
		if m.isReady() {
			return
		}
		for id := first; id != last; id++ {
			m.waiters.Trigger(id, &apply.Result{Err: errRepublish})
		}
		first = last
	}
}

func (m *member) hasQuorum(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return m.confirm(ctx) == nil
}

package child

import (
	"context"
	"errors"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/apply"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// eagerFor is how long a starting member calls elections ahead of raft's timer,
// and how long a leader looks out for a learner that it has just added.
const eagerFor = 2 * time.Second

// elect spares a starting cluster the wait of up to a second for its election.
func (m *member) elect(ctx context.Context, found bool) {
	self, turn := m.server.MemberID(), 0
	for began := time.Now(); m.server.Lead() == 0 && time.Since(began) < eagerFor && sleep(ctx, 2*time.Millisecond); {
		voters := RosterOf(m.server.Cluster().Members(), nil).Voters()
		present := voters.Where(func(v cluster.Member) bool {
			return v.ID == cluster.ID(self) || !m.transport.ActiveSince(types.ID(v.ID)).IsZero()
		})
		rank := slices.IndexFunc(present, func(v cluster.Member) bool { return v.ID == cluster.ID(self) })
		switch {
		case len(voters) == 0 && found: // The list is not applied yet.
		case rank < 0:
			return
		case len(voters) == 1:
			// This skips pre-vote, so it is for a sole voter only.
			_ = m.server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: new(uint64(self)), To: new(uint64(self))})
		case len(present) >= cluster.Quorum(len(voters)):
			// Pre-vote keeps this from unseating a leader. Members take turns, so as
			// not to split the vote, and pause, so as not to cut their own short.
			if turn++; turn%(25*len(voters)) == 25*rank+1 && m.raft.Status().RaftState != raft.StateCandidate {
				_ = m.raft.Campaign(ctx)
			}
		}
	}
}

// welcome sends a new learner heartbeats ahead of raft's timer, since the leader
// sends it entries only once it has answered one. A heartbeat that commits nothing
// is at worst one that arrives late.
func (m *member) welcome(ctx context.Context, learner cluster.ID) {
	for began := time.Now(); time.Since(began) < eagerFor && sleep(ctx, 10*time.Millisecond); {
		status := m.raft.Status()
		switch progress, leads := status.Progress[uint64(learner)]; {
		case !leads || progress.State == tracker.StateReplicate:
			return
		case progress.State == tracker.StateProbe:
			m.transport.Send([]*raftpb.Message{{Type: raftpb.MsgHeartbeat.Enum(), From: new(status.ID), To: new(uint64(learner)), Term: new(status.GetTerm())}})
		}
	}
}

// knowsLeader says whether raft has applied the entry that made its leader a voter.
// Until then it drops the leader's answer to a read, and etcd asks again only after
// half a second.
func (m *member) knowsLeader() bool {
	status := m.raft.Status()
	_, known := status.Config.Voters.IDs()[status.Lead]
	return known
}

// unclog is for a member that has just received a database. Until the next entry
// etcd takes its applied index to be the old one and, if that is 5,000 behind,
// refuses to propose anything, which in an idle cluster lasts for ever. So this
// proposes, past that check, an entry that every member skips.
func (m *member) unclog(ctx context.Context) {
	committed := m.server.CommittedIndex()
	if !m.hasApplied(committed) || m.server.AppliedIndex() >= committed {
		return
	}
	entry, err := proto.Marshal(&pb.InternalRaftRequest{Header: &pb.RequestHeader{ID: m.server.NextRequestID()}, AuthStatus: &pb.AuthStatusRequest{}})
	if err == nil {
		_ = m.raft.Propose(ctx, entry) // The next read tries again.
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

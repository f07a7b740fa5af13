package child

import (
	"context"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

const (
	// earlyHeartbeatsFor is how long a leader looks out for a learner that it has just added.
	earlyHeartbeatsFor = 2 * time.Second
	earlyHeartbeatGap  = 10 * time.Millisecond
)

// sendEarlyHeartbeats saves a new learner the wait for raft's next heartbeat, which is up to 100 ms by default.
//
// The leader sends a learner one message when it adds it, and that is lost, because the learner's etcd does not run
// yet. It sends entries again only once the learner has answered a heartbeat (MsgHeartbeatResp in stepLeader, in raft's
// raft.go). A linearizable read would send heartbeats, but not if the leader is the only voter.
//
// So this forges heartbeats in the leader's name. That is safe: they have the leader's term and commit nothing, so
// each is at worst like a real one that arrives late.
func (m *member) sendEarlyHeartbeats(ctx context.Context, learner cluster.ID) {
	began := time.Now()
	for time.Since(began) < earlyHeartbeatsFor {
		if !sleep(ctx, earlyHeartbeatGap) {
			return
		}
		status := m.raftStatus()
		progress, leadsIt := status.Progress[uint64(learner)]
		if !leadsIt || progress.State == tracker.StateReplicate {
			return
		}
		if progress.State == tracker.StateProbe {
			m.transport.Send([]*raftpb.Message{{
				Type: raftpb.MsgHeartbeat.Enum(),
				From: new(status.ID),
				To:   new(uint64(learner)),
				Term: new(status.GetTerm()),
			}})
		}
	}
}

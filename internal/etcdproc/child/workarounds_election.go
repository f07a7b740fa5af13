package child

import (
	"context"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

const (
	// campaignFor is how long after its start a member calls elections ahead of raft's timer.
	campaignFor = 2 * time.Second
	// campaignPoll is the time from one look at the cluster to the next.
	campaignPoll = 2 * time.Millisecond
	// pollsPerTurn is how long each voter has for its election before it is the next one's turn.
	pollsPerTurn = 25
)

// campaignEarly spares a starting cluster the wait of up to a second for its election.
//
// raft calls an election only after a random time of one to two election timeouts. etcd skips a part of that at its
// start (adjustTicks in etcdserver/server.go), but the random part remains, even for a sole voter.
func (m *member) campaignEarly(ctx context.Context, founding bool) {
	began := time.Now()
	pollsWithQuorum := 0
	for m.server.Lead() == 0 && time.Since(began) < campaignFor {
		if !sleep(ctx, campaignPoll) {
			return
		}
		voters := m.members().Voters()
		if len(voters) == 0 && founding {
			continue // etcd has not applied its first member list yet.
		}
		present := voters.Where(func(voter cluster.Member) bool { return voter.ID == m.id() || m.isConnected(voter.ID) })
		rank := slices.IndexFunc(present, func(voter cluster.Member) bool { return voter.ID == m.id() })
		switch {
		case rank < 0:
			return // This member is no voter.
		case len(voters) == 1:
			m.electSoleVoter(ctx)
		case len(present) >= cluster.Quorum(len(voters)):
			pollsWithQuorum++
			if isTurnToCampaign(pollsWithQuorum, rank, len(voters)) {
				m.campaign(ctx)
			}
		}
	}
}

// isTurnToCampaign has the voters take turns by their rank, so that they do not split the vote. Each campaigns only at
// the first poll of its turn, so that it does not cut its own election short. Polls count from one.
func isTurnToCampaign(poll, rank, voters int) bool {
	return poll%(pollsPerTurn*voters) == pollsPerTurn*rank+1
}

// electSoleVoter sends this member the message with which a leader hands over. That skips pre-vote, and would unseat
// a leader, so it is for a sole voter only.
func (m *member) electSoleVoter(ctx context.Context) {
	self := uint64(m.id())
	_ = m.server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: new(self), To: new(self)})
}

// campaign begins with a pre-vote, which members that have a leader refuse. So it cannot unseat one.
func (m *member) campaign(ctx context.Context) {
	if m.raftStatus().RaftState != raft.StateCandidate {
		_ = m.raft.Campaign(ctx)
	}
}

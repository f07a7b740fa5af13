package child

import (
	"slices"
	"testing"

	"go.etcd.io/raft/v3"
)

func TestASoleVoterWaitsForItsElectionTimer(t *testing.T) {
	s := newServer(t, newSpec(t, true), slowClock).start()
	s.stopClock()
	eventually(t, "raft lists the voter", func() bool { return len(s.raftStatus().Config.Voters.IDs()) == 1 })
	if err := s.put(within(t, aMoment)); err == nil || s.raftStatus().RaftState != raft.StateFollower {
		t.Fatal("etcd elects a sole voter at once, so campaignEarly need not")
	}
	elect(t, s)
}

func TestConnectedVotersWaitForTheirElectionTimers(t *testing.T) {
	first, second := startTwoVoters(t, newSpec(t, true), newSpec(t, true), slowClock)
	first.stopClock()
	second.stopClock()
	eventually(t, "they are connected", func() bool {
		return first.isConnected(second.id()) && second.isConnected(first.id())
	})
	if err := first.put(within(t, aMoment)); err == nil || first.server.Lead() != 0 {
		t.Fatal("etcd elects as soon as a quorum is connected, so campaignEarly is not needed")
	}
	elect(t, first, second)
}

func TestVotersCampaignInTurn(t *testing.T) {
	const voters = 3
	var order []int
	for poll := 1; poll <= 2*voters*pollsPerTurn; poll++ {
		for rank := range voters {
			if isTurnToCampaign(poll, rank, voters) {
				order = append(order, rank)
			}
		}
	}
	if !slices.Equal(order, []int{0, 1, 2, 0, 1, 2}) || !isTurnToCampaign(1, 0, voters) {
		t.Errorf("they campaign in the order %v", order)
	}
}

package child

import (
	"testing"
)

func TestANewLearnerGetsNothingBeforeAHeartbeat(t *testing.T) {
	leader := newServer(t, newSpec(t, true), slowClock).start()
	leader.stopClock()
	elect(t, leader)
	learner := leader.admit()
	// The leader's one message must be lost before the learner listens, as it is in a real join.
	leader.server.PauseSending()
	must(t, leader.put(t.Context()))
	learner.start()
	leader.server.ResumeSending()

	must(t, leader.put(t.Context()))
	must(t, leader.confirmQuorum(t.Context()))
	if err := learner.put(within(t, aMoment)); err == nil || learner.server.Lead() != 0 {
		t.Fatal("a write or a read makes the leader call its learner, so sendEarlyHeartbeats is not needed")
	}
	eventually(t, "the learner has caught up", func() bool {
		leader.sendEarlyHeartbeats(t.Context(), learner.id())
		return learner.hasApplied(leader.server.CommittedIndex())
	})
}

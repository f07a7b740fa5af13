package child

import (
	"errors"
	"testing"
	"time"

	etcderrors "go.etcd.io/etcd/server/v3/etcdserver/errors"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// catchUpByDatabase returns a learner that has received the leader's database, and no entry after it. The database
// holds the learner's own publication, and then so many entries.
func catchUpByDatabase(t *testing.T, entries int) *testServer {
	t.Helper()
	leader := startSoleVoter(t, shortLog)
	learner := leader.startCutOffLearner()
	eventually(t, "the learner's publication is committed", func() bool {
		return len(leader.server.Cluster().Member(learner.server.MemberID()).ClientURLs) > 0
	})
	leader.write(entries)
	leader.server.ResumeSending()
	eventually(t, "the learner has caught up", func() bool { return learner.hasApplied(leader.server.CommittedIndex()) })
	return learner
}

func TestAReceivedDatabaseLeavesTheAppliedIndexBehind(t *testing.T) {
	learner := catchUpByDatabase(t, 5100)
	if learner.server.AppliedIndex() >= learner.server.CommittedIndex() {
		t.Fatal("etcd updates its applied index, so hasApplied and refreshAppliedIndex are not needed")
	}
	if err := learner.put(t.Context()); !errors.Is(err, etcderrors.ErrTooManyRequests) {
		t.Fatalf("a proposal gives %v, so refreshAppliedIndex may not be needed", err)
	}
	eventually(t, "etcd takes proposals", func() bool {
		learner.refreshAppliedIndex(t.Context())
		return learner.put(t.Context()) == nil
	})
}

func TestRaftDropsTheAnswerOfALeaderThatItDoesNotList(t *testing.T) {
	leader := startSoleVoter(t)
	learner := leader.startCutOffLearner()
	if err := learner.awaitKnownLeader(within(t, aMoment)); err == nil {
		t.Fatal("a read would go out before the learner lists its leader")
	}
	leader.server.ResumeSending()
	must(t, learner.confirmQuorum(within(t, time.Minute)))

	// raft takes on the term of every message that it does not drop.
	const unlisted cluster.ID = 0xabc
	laterTerm := learner.raftStatus().GetTerm() + 1
	learner.receive(raftpb.MsgReadIndexResp, unlisted, laterTerm)
	if learner.raftStatus().GetTerm() == laterTerm {
		t.Fatal("raft takes the answer, so awaitKnownLeader is not needed")
	}
	learner.receive(raftpb.MsgReadIndexResp, leader.id(), laterTerm)
	if learner.raftStatus().GetTerm() != laterTerm {
		t.Fatal("the term does not show whether raft has taken an answer")
	}
}

package child

import (
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestALearnerRefusesAWatchForGood(t *testing.T) {
	leader := startSoleVoter(t)
	refusal := func(learner *testServer) codes.Code {
		learner.start()
		eventually(t, "the learner is ready", learner.isReady)
		_, err := learner.watchKey(t.Context())
		return status.Code(err)
	}
	if code := refusal(leader.admit()); code != codes.FailedPrecondition {
		t.Errorf("etcd's own refusal is %s, so refuseUnlessVoter may not be needed", code)
	}
	if code := refusal(leader.admit(guarded)); code != codes.Unavailable {
		t.Errorf("the guard's refusal is %s, which clients do not retry", code)
	}
	must(t, refuseUnlessVoter(leader.server, pb.Watch_Watch_FullMethodName))
}

func TestIsLearnerPanicsOnAMemberThatIsNotListed(t *testing.T) {
	unlisted := startSoleVoter(t).startCutOffLearner().server
	if refuseUnlessVoter(unlisted, pb.Watch_Watch_FullMethodName) == nil {
		t.Error("a member that is not listed would serve a watch")
	}
	must(t, refuseUnlessVoter(unlisted, pb.Maintenance_Snapshot_FullMethodName))
	defer func() {
		if recover() == nil {
			t.Error("IsLearner does not panic, so refuseUnlessVoter may call it")
		}
	}()
	unlisted.IsLearner()
}

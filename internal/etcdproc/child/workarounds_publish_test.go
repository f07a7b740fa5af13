package child

import (
	"testing"
	"time"
)

func TestAMemberWhosePublicationArrivesInADatabaseIsNotReady(t *testing.T) {
	learner := catchUpByDatabase(t, 200)
	must(t, learner.confirmQuorum(t.Context()))
	if self := learner.server.Cluster().Member(learner.server.MemberID()); len(self.ClientURLs) == 0 {
		t.Fatal("the database does not hold the learner's publication")
	}
	select {
	case <-learner.server.ReadyNotify():
		t.Fatal("etcd finds its publication in the database, so republish is not needed")
	case <-time.After(aMoment):
	}
	learner.republish(within(t, time.Minute))
	if !learner.isReady() {
		t.Fatal("republish did not make the learner ready")
	}
}

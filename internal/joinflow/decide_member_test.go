package joinflow

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const learnerID cluster.ID = 0xb

func listWithLearner(clientURL string) cluster.Members {
	return cluster.Members{
		{ID: 0xa, Name: "a"},
		{ID: learnerID, Name: "b", Learner: true, Endpoints: cluster.Endpoints{ClientURL: clientURL}},
	}
}

// force-quorum takes a learner's client URL as the proof that it caught up.
func TestALearnerRemembersThatItCaughtUp(t *testing.T) {
	const url = "https://b:2379"
	r := StateFile{Phase: cluster.PhaseLearner, ClusterID: 1, MemberID: learnerID, Members: listWithLearner("")}
	var o Observation
	o.Etcd.EtcdSummary = cluster.EtcdSummary{State: cluster.EtcdRunning, Ready: true, Quorum: true}

	o.Etcd.Members = listWithLearner("")
	if d := member(r, o); d.Act != ActIdle {
		t.Fatalf("before its URL is listed it does %+v", d)
	}
	o.Etcd.Members = listWithLearner(url)
	r = *member(r, o).Save
	if d := member(r, o); d.Op != wire.OpPromote {
		t.Fatalf("with its URL recorded it does %+v", d)
	}

	// After a crash etcd has not applied that entry again.
	o.Etcd.Members = listWithLearner("")
	if self, _ := Known(r, o).Find(learnerID); self.ClientURL != url {
		t.Fatalf("after a crash its client URL is %q", self.ClientURL)
	}
}

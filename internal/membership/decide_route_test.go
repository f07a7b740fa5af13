package membership

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestARequestIsNotPassedToAWipedLeader(t *testing.T) {
	at := cluster.Endpoints{SupervisorURL: "https://leader:1"}
	follower := cluster.Self{Members: cluster.Roster{{ID: 1, Endpoints: at}, {ID: 2}}}
	follower.Card = cluster.Card{Instance: "follower", Phase: cluster.PhaseVoter, ClusterID: 7, MemberID: 2}
	wiped := cluster.Card{Instance: "wiped", Phase: cluster.PhaseJoining, ClusterID: 7, MemberID: 3, Endpoints: at}
	seen := cluster.Neighbours{Sightings: []cluster.Sighting{{URL: at.SupervisorURL, HelloReply: cluster.HelloReply{Card: wiped}}}}
	for name, c := range map[string]struct {
		from cluster.Card
		near cluster.Neighbours
		want string
	}{
		"nothing is known":   {want: at.SupervisorURL},
		"it is who asks":     {from: wiped},
		"it has been called": {near: seen},
	} {
		if got := route(cluster.Request{From: c.from, Hops: 1}, follower, 1, c.near); got != c.want {
			t.Errorf("%s: it goes to %q", name, got)
		}
	}
}

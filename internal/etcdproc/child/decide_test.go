package child

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestAChangeNeedsTheClusterOnWhichItWasJudged(t *testing.T) {
	list := func() cluster.Members {
		return cluster.Members{
			{ID: 1, Endpoints: cluster.Endpoints{PeerURL: "https://a:2380"}},
			{ID: 2, Endpoints: cluster.Endpoints{PeerURL: "https://b:2380"}, Learner: true},
		}
	}
	change := cluster.Change{Kind: cluster.ChangeRemove, Term: 5, Basis: list()}
	for _, c := range []struct {
		name    string
		since   func(*standing)
		allowed bool
	}{
		{"nothing has changed", func(*standing) {}, true},
		{"a member has published its name", func(now *standing) { now.members[1].Name = "b" }, true},
		{"another member leads", func(now *standing) { now.leads = false }, false},
		{"it leads in a later term", func(now *standing) { now.term++ }, false},
		{"a member was added", func(now *standing) { now.members = append(now.members, cluster.Member{ID: 3}) }, false},
		{"a member was removed", func(now *standing) { now.members = now.members[:1] }, false},
		{"a member was replaced", func(now *standing) { now.members[1].ID = 3 }, false},
		{"a learner was promoted", func(now *standing) { now.members[1].Learner = false }, false},
		{"a member has moved", func(now *standing) { now.members[1].PeerURL = "https://c:2380" }, false},
	} {
		now := standing{leads: true, term: 5, members: list()}
		c.since(&now)
		if err := checkBasis(now, change); (err == nil) != c.allowed {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}

func TestTheConnectedVoterWithTheLongestLogTakesOver(t *testing.T) {
	rival := follower{id: 1, connected: true, stored: 10}
	for _, c := range []struct {
		name      string
		followers []follower
		want      cluster.ID
	}{
		{"nobody", nil, 0},
		{"one of whom nothing is known", []follower{{id: 2, connected: true}}, 0},
		{"a longer log", []follower{rival, {id: 2, connected: true, stored: 11}}, 2},
		{"an answer breaks a tie", []follower{rival, {id: 2, connected: true, stored: 10, answered: true}}, 2},
		{"an answer makes up for no entry", []follower{{id: 2, connected: true, stored: 9, answered: true}, rival}, 1},
		{"a learner", []follower{rival, {id: 2, connected: true, stored: 11, learner: true}}, 1},
		{"no connection", []follower{rival, {id: 2, stored: 11, answered: true}}, 1},
	} {
		if got := bestFollower(c.followers); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

package joinflow

import (
	"slices"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// recovered gives up the old cluster's writes to revision 100 of term 3.
func recovered() cluster.Replacement {
	accepted := cluster.Position{Revision: 100, Term: 3}
	return cluster.Replacement{Of: ourCluster, By: newCluster, Accepted: accepted, At: noon}
}

func builtCluster(was cluster.ID, otherCAs bool) change {
	return func(_ *State, o *Observation) {
		recovery := Recovery{Replacement: recovered(), PlannedIn: was, MemberID: 0xe, Folder: "staged", ChangesCAs: otherCAs}
		o.Command = &Command{Intent: IntentRecover, Recovery: recovery}
	}
}

func TestRestoring(t *testing.T) {
	held := func(_ *State, o *Observation) { o.Held = true }
	built := builtCluster(ourCluster, false)
	restoring := in(Decide(situation(voterA(), built)).Save.Stage)
	installed := in(Member{Place: Place{ClusterID: newCluster, MemberID: 0xe}})

	checkSteps(t, voterA(), nil, []stepCase{
		{"a hold stops etcd", given(held, typed(intentHold), etcdServes), "stop-etcd, EtcdStarting"},
		{"and says so", given(held, typed(intentHold)), "done"},
		{"it keeps etcd stopped", given(held, ownData), "idle, EtcdStarting"},
		{"and other commands out", given(held, forced), "refused BadRequest"},
		{"etcd stops before the commit", given(built, etcdServes), "stop-etcd"},
		{"the commit", given(built), "save Restoring c2/e aside=operator-recovery"},
		{"drops a pending leave", given(built, ordered(IntentLeave)), "save Restoring c2/e aside=operator-recovery"},
		{"with other CAs", given(builtCluster(ourCluster, true)), "save Restoring c2/e aside=operator-recovery+keys"},
		{"the node has changed its cluster", given(builtCluster(otherCluster, false)), "refused Superseded"},
		{"the data moves in", given(restoring), "install"},
		{"before any command", given(restoring, typed(IntentLeave)), "install"},
		{"it becomes a member", given(restoring, after(ActInstall)), "save learner c2/e"},
		{"and the command ends", given(installed, built), "done"},
	})
}

func TestOldMembersAreCalledUntilTheyFollow(t *testing.T) {
	place := Decide(situation(voterA(), builtCluster(ourCluster, false))).Save.Stage.place()
	if !slices.Equal(place.Contacts, []string{urlOf("b"), urlOf("c")}) || len(place.Uninformed) != 2 {
		t.Fatalf("after the recovery it calls %v, to inform %v", place.Contacts, place.Uninformed)
	}

	_, o := situation(nil)
	o.Peers.Histories = []wire.PeerHistory{{URL: urlOf("b"), ClusterID: ourCluster, History: place.History}}
	if left := place.stillUninformed(o); len(left) != 1 || left[0].Name != "c" {
		t.Errorf("b knows, and the uninformed are %v", left)
	}
	place.Members = threeVoters()[1:2]
	if left := place.remainingContacts(o); !slices.Equal(left, []string{urlOf("c")}) {
		t.Errorf("b has joined, and the contacts are %v", left)
	}
	o.Now = noon.Add(contactFor + time.Second)
	if left := place.remainingContacts(o); len(left) > 0 {
		t.Errorf("a day later the contacts are %v", left)
	}
}

func successorIs(serving bool, history ...cluster.Replacement) change {
	return func(_ *State, o *Observation) {
		head := cluster.History(history).Head()
		peer := wire.PeerHistory{URL: urlOf("b"), ClusterID: head, History: history, Serving: serving}
		o.Peers.Histories = append(o.Peers.Histories, peer)
	}
}

func supersededBy(replacement cluster.Replacement) Superseded {
	place := placeOfA()
	place.History = cluster.History{replacement}
	return Superseded{Place: place, Was: cluster.PhaseVoter}
}

func TestSuperseded(t *testing.T) {
	measured := func(revision int64, term uint64) change {
		return func(_ *State, o *Observation) { o.Position = &cluster.Position{Revision: revision, Term: term} }
	}
	serves := successorIs(true, recovered())
	second := cluster.Replacement{Of: newCluster, By: otherCluster}
	rival := cluster.Replacement{Of: ourCluster, By: otherCluster}
	everything := recovered()
	everything.Accepted = cluster.Everything()
	otherCAs := everything
	otherCAs.MAC = "checked by package peer"
	const follows = "save Joining c2/f aside=operator-superseded"

	checkSteps(t, supersededBy(recovered()), given(ownData), []stepCase{
		{"a member stops at the news", given(in(voterA()), etcdServes, serves), "stop-etcd, Superseded"},
		{"and saves it", given(in(voterA()), serves), "save Superseded c1/a, Superseded"},
		{"it looks at its own writes", given(serves), "measure"},
		{"their loss is accepted", given(serves, measured(100, 3)), follows},
		{"but the successor does not serve", given(successorIs(false, recovered()), measured(100, 3)), "idle, Superseded"},
		{"it has a later write", given(serves, measured(101, 3)), "idle, Superseded"},
		{"it has writes of a later term", given(serves, measured(90, 4)), "idle, Superseded"},
		{"it has no data", given(serves, noData), follows},
		{"all is given up", given(in(supersededBy(everything)), successorIs(true, everything)), follows},
		{
			"the successor has other CAs",
			given(in(supersededBy(otherCAs)), successorIs(true, otherCAs)),
			"save Discovering aside=operator-superseded+keys",
		},
		{
			"a later recovery is saved",
			given(serves, successorIs(true, recovered(), second)),
			"save Superseded c1/a, Superseded",
		},
		{"the saved successor beats a rival", given(successorIs(true, rival), serves, measured(1, 1)), follows},
		{"rejoin risks nothing", given(serves, measured(101, 3), typed(IntentRejoin)), "refused Superseded"},
		{"rejoin --force", given(forced), follows + ", done"},
		{"leave", given(typed(IntentLeave)), "save Removed c1/a, done"},
		{"an earlier leave goes on there", given(serves, noData, ordered(IntentLeave)), follows + " order=leave"},
	})
}

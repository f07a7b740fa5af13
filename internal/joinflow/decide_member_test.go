package joinflow

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func answerIsAbout(clusterID, memberID cluster.ID) change {
	return func(_ *State, o *Observation) {
		o.Answer.ClusterID = clusterID
		o.Answer.Member.ID = memberID
	}
}

func TestJoining(t *testing.T) {
	listed := leaderAnswers(wire.OutcomeListed)
	asidePending := func(s *State, _ *Observation) { s.SetAside = &SetAside{Name: "x"} }
	checkSteps(t, Joining{Place: placeOfA()}, nil, []stepCase{
		{"first", nil, "ask admit"},
		{"no member is known yet", given(justStarted), "idle"},
		{"a port is taken", given(portTaken), "retry, PortInUse"},
		{"it has lost the CAs", given(holding(FullToken)), "handshake"},
		{"refused", given(leaderRefuses(problem.NameConflict)), "retry, NameConflict"},
		{"refused as a copy", given(leaderRefuses(problem.Cloned)), "Cloned, retry, Cloned"},
		{"listed", given(listed), "save Joining c1/a, prepare-log"},
		{"another ID is listed", given(listed, answerIsAbout(ourCluster, idOfB)), "retry"},
		{"its WAL exists", given(ownData), "save learner c1/a"},
		{"another WAL exists", given(dataOf(ourCluster, idOfB)), "idle, DataDamaged"},
		{"evicted meanwhile", given(leaderAnswers(wire.OutcomeEvicted)), "save Joining c1/f after a aside=auto-evicted"},
		{"old data: etcd stops", given(asidePending, etcdRuns), "stop-etcd"},
		{"old data: it moves", given(asidePending, ownData), "set-aside"},
		{"old data: it has moved", given(asidePending, after(ActSetAside)), "save Joining c1/a"},
		{"rejoin --force", given(forced), "unchanged"},
	})
}

func TestMemberWithRunningEtcd(t *testing.T) {
	listedAs := func(edit func(*cluster.Member)) change {
		return func(s *State, o *Observation) {
			edit(&o.Etcd.Members[0])
			member, _ := memberIn(s.Stage)
			member.Members = o.Etcd.Members
			s.Stage = member
		}
	}
	learner := in(Member{Place: placeOfA()})
	asLearner := listedAs(func(m *cluster.Member) { m.Learner = true })
	withoutClientURL := listedAs(func(m *cluster.Member) { m.ClientURL = "" })
	elsewhere := listedAs(func(m *cluster.Member) { m.PeerURL = "https://old:2380" })
	cutOff := func(_ *State, o *Observation) { o.Etcd.Quorum = false }
	oneLeft := func(_ *State, o *Observation) { o.Etcd.Members = o.Etcd.Members.Without(idOfC) }
	evicted := leaderAnswers(wire.OutcomeEvicted)

	checkSteps(t, voterA(), given(etcdServes), []stepCase{
		{"all is well", nil, "idle"},
		{"a wrong clock stops nothing", given(clockNotSet), "idle"},
		{"the list has changed", given(oneLeft), "save voter c1/a"},
		{"it is listed at a former address", given(elsewhere), "ask move"},
		{"a learner that has caught up", given(learner, asLearner), "ask promote"},
		{"but has no client URL yet", given(learner, asLearner, withoutClientURL), "idle"},
		{"a learner that etcd lists as a voter", given(learner), "save voter c1/a"},
		{"nobody has a quorum", given(cutOff), "idle"},
		{"only the others have", given(cutOff, othersHaveQuorum), "ask standing"},
		{"evicted", given(cutOff, evicted), "save Joining c1/f after a aside=auto-evicted"},
		{"removed", given(cutOff, leaderAnswers(wire.OutcomeRemoved)), "save Removed c1/a"},
		{"another cluster's word", given(cutOff, evicted, answerIsAbout(otherCluster, idOfA)), "idle"},
		{"a word about another ID", given(cutOff, evicted, answerIsAbout(ourCluster, idOfB)), "idle"},
	})
}

func TestMemberWithStoppedEtcd(t *testing.T) {
	rolledBack := voterA()
	rolledBack.RolledBack = "tocommit is out of range"
	restored := voterA()
	restored.MakeCAs = true
	justRebuilt := func(s *State, _ *Observation) { s.RebuiltAt = noon.Add(-time.Minute) }
	crashes := etcdExited(cluster.Exit{Kind: cluster.ExitCrashed, Streak: 99})
	expelled := etcdExited(cluster.Exit{Kind: cluster.ExitExpelled})
	evicted := leaderAnswers(wire.OutcomeEvicted)

	checkSteps(t, voterA(), given(ownData), []stepCase{
		{"it needs nobody to start", nil, "start-etcd"},
		{"but asks its peers first", given(justStarted), "idle"},
		{"a port is taken", given(portTaken), "retry, PortInUse"},
		{"crashes alone are no damage", given(crashes, othersHaveQuorum), "start-etcd"},
		{"etcd thinks that it is removed", given(expelled, othersHaveQuorum), "ask standing"},
		{"and no quorum can tell", given(expelled), "start-etcd"},
		{"another cluster's data", given(dataOf(otherCluster, idOfA)), "idle, ClusterMismatch"},
		{"no WAL, and no quorum", given(noData), "retry, DataDamaged"},
		{"no WAL", given(noData, othersHaveQuorum), "ask retire"},
		{"damage, and no quorum", given(etcdDiesOfDamage), "start-etcd, DataDamaged"},
		{"damage", given(etcdDiesOfDamage, othersHaveQuorum), "ask retire"},
		{"damage, and retired", given(etcdDiesOfDamage, evicted), "save Joining c1/f after a aside=auto-damaged"},
		{"damage again", given(etcdDiesOfDamage, othersHaveQuorum, justRebuilt), "ask standing"},
		{"a rollback is saved", given(etcdExited(cluster.Exit{Kind: cluster.ExitRolledBack})), "save voter c1/a"},
		{"and never votes", given(in(rolledBack)), "retry, DataDamaged"},
		{"lost CAs are fetched", given(holding(FullToken)), "handshake"},
		{"and never made", given(holding(NoToken)), "idle, DataDamaged"},
		{"except after a restore", given(in(restored), holding(NoToken)), "create-trust"},
		{"once", given(in(restored)), "save voter c1/a"},
	})
}

func atNewAddress(_ *State, o *Observation) { o.Self.Endpoints = endpointsOf("new") }

func TestMoved(t *testing.T) {
	original := wire.NodeStatus{NodeID: "node-a", Instance: "run-9", Endpoints: endpointsOf("a")}
	movedCopy := func(instance cluster.Instance) change {
		return answers(wire.NodeStatus{NodeID: "node-a", Instance: instance, AddressChanged: true})
	}
	bHeardOriginal := func(ago time.Duration) change {
		return func(s *State, o *Observation) {
			othersHaveQuorum(s, o)
			o.Peers.Probes[0].Seen = []wire.LastSeen{{Node: original, Age: ago}}
		}
	}
	onlyIPChanged := func(_ *State, o *Observation) {
		o.Self.Endpoints = endpointsOf("a")
		o.NodeIP = netip.MustParseAddr("192.0.2.9")
	}
	c := statusOfB()
	c.MemberID = idOfC

	checkSteps(t, Moved{voterA()}, given(ownData, atNewAddress), []stepCase{
		{"alone", nil, "idle, NoQuorum"},
		{"the others have a quorum", given(othersHaveQuorum), "ask retire"},
		{"and have retired it", given(leaderAnswers(wire.OutcomeEvicted)), "save Joining c1/f after a aside=auto-moved"},
		{"its vote makes the majority", given(answers(statusOfB())), "save voter c1/a"},
		{"but it has no data", given(answers(statusOfB()), noData), "idle, NoQuorum"},
		{"a majority runs without it", given(answers(statusOfB()), answers(c)), "idle, NoQuorum"},
		{"only node-ip has changed", given(onlyIPChanged), "save voter c1/a"},
		{"the original answers", given(answers(original)), "Cloned, idle, Cloned"},
		{"b has just heard the original", given(bHeardOriginal(time.Second)), "Cloned, idle, Cloned"},
		{"b heard it before this process began", given(bHeardOriginal(time.Hour)), "idle"},
		{"of two moved copies one gives way", given(movedCopy("run-1")), "Cloned, idle, Cloned"},
		{"and the other does not", given(movedCopy("run-9")), "idle, NoQuorum"},
	})
}

func TestCloned(t *testing.T) {
	copied := Cloned{Stage: Moved{voterA()}, Why: problem.New(problem.Cloned, "a copy")}
	checkSteps(t, copied, given(ownData, atNewAddress), []stepCase{
		{"it stays out when the original is gone", given(answers(statusOfB())), "idle, Cloned"},
		{"leave spares the original's entry", given(typed(IntentLeave), othersHaveQuorum), "save Removed c1/a, done"},
		{"so does rejoin --force", given(forced, othersHaveQuorum), "save Joining c1/f aside=operator-rejoin, done"},
		{"rejoin", given(typed(IntentRejoin)), "unchanged"},
	})
	if d := Decide(situation(copied, forced)); d.Save.NodeID == "node-a" {
		t.Error("a copy that rejoins keeps the original's node ID")
	}
}

func TestRemoved(t *testing.T) {
	purging := ordered(IntentPurge)
	purged := in(Removed{Place: Place{ClusterID: ourCluster}, MustNotFound: true})
	checkSteps(t, Removed{Place: placeOfA(), MustNotFound: true}, given(ownData), []stepCase{
		{"it stops etcd", given(etcdRuns), "stop-etcd, Removed"},
		{"and stays out", given(othersHaveQuorum), "idle, Removed"},
		{"leave", given(typed(IntentLeave)), "unchanged"},
		{"leave --purge", given(typed(IntentPurge)), "save Removed c1/a order=leave-purge"},
		{"a purge waits for etcd to stop", given(purging, etcdRuns), "stop-etcd, Removed"},
		{"deletes", given(purging), "purge"},
		{"even before a rejoin", given(purging, typed(IntentRejoin)), "purge"},
		{"and ends", given(purging, after(ActPurge)), "save Removed c1/a, done"},
		{"a second purge", given(purged, noData, holding(NoToken), typed(IntentPurge)), "unchanged"},
		{"rejoin", given(typed(IntentRejoin)), "save Joining c1/f aside=operator-rejoin, done"},
		{"without CAs", given(typed(IntentRejoin), holding(BareToken)), "save Discovering aside=operator-rejoin, done"},
	})
	d := Decide(situation(Removed{Place: placeOfA(), MustNotFound: true}, typed(IntentRejoin), holding(BareToken)))
	if !mustNotFound(d.Save.Stage) {
		t.Error("after a purge and a rejoin, the node may found a second cluster")
	}
}

func TestLeaveAndRejoinOnAMember(t *testing.T) {
	leaving := ordered(IntentLeave)
	gone := leaderAnswers(wire.OutcomeRemoved)
	alone := func(_ *State, o *Observation) { o.Etcd.Members = o.Etcd.Members[:1] }
	checkSteps(t, voterA(), given(ownData), []stepCase{
		{"leave without a quorum", given(typed(IntentLeave)), "refused NoQuorum"},
		{"leave is saved", given(typed(IntentLeave), etcdServes), "save voter c1/a order=leave"},
		{"then pursued", given(leaving, etcdServes), "ask leave"},
		{"the quorum may need its etcd", given(leaving), "start-etcd"},
		{"it has left", given(leaving, gone), "save Removed c1/a, done"},
		{"a purge goes on", given(ordered(IntentPurge), gone), "save Removed c1/a order=leave-purge"},
		{"voters are missing", given(leaving, etcdServes, leaderRefuses(problem.NoQuorum)), "idle"},
		{
			"and the operator is there",
			given(leaving, typed(IntentLeave), etcdServes, leaderRefuses(problem.NoQuorum)),
			"save voter c1/a, refused NoQuorum",
		},
		{"it is the last voter", given(leaving, leaderRefuses(problem.BadRequest)), "save voter c1/a, refused BadRequest"},
		{"rejoin calls it off", given(leaving, typed(IntentRejoin)), "save voter c1/a, done"},

		{"rejoin on sound data", given(typed(IntentRejoin), etcdServes), "unchanged"},
		{"on damage, without a quorum", given(typed(IntentRejoin), etcdDiesOfDamage), "refused NoQuorum"},
		{"--force asks a leader first", given(forced, etcdServes), "save voter c1/a order=rejoin"},
		{"to retire it", given(ordered(IntentRejoin), etcdServes), "ask retire"},
		{"retired", given(ordered(IntentRejoin), gone), "save Joining c1/f after a aside=operator-rejoin, done"},
		{"--force without a quorum", given(forced), "save Joining c1/f after a aside=operator-rejoin, done"},
		{"--force on the only voter", given(forced, etcdServes, alone), "refused BadRequest"},
		{
			"--force when another cluster calls",
			given(forced, claimedBy(otherCluster)),
			"save Discovering aside=operator-rejoin+keys, done",
		},
	})
	d := Decide(situation(voterA(), leaving, leaderRefuses(problem.BadRequest)))
	if !strings.Contains(d.Event, "the leader's words") {
		t.Errorf("when a leave is called off, the log gets %q", d.Event)
	}
}

// force-quorum takes a learner's client URL as the proof that it caught up.
func TestALearnerRemembersThatItCaughtUp(t *testing.T) {
	listWith := func(clientURL string) cluster.Members {
		members := threeVoters()
		members[0].Learner = true
		members[0].ClientURL = clientURL
		return members
	}
	url := endpointsOf("a").ClientURL
	learner := Member{Place: placeOfA()}
	learner.Members = listWith("")
	s, o := situation(learner, etcdServes)

	o.Etcd.Members = listWith(url)
	s = *Decide(s, o).Save
	if d := Decide(s, o); d.Op != wire.OpPromote {
		t.Fatalf("with its URL saved it does %s", summary(d))
	}
	// After a crash etcd has not applied that entry again.
	o.Etcd.Members = listWith("")
	if entry, _ := knownMembers(s, o).Find(idOfA); entry.ClientURL != url {
		t.Fatalf("after a crash its client URL is %q", entry.ClientURL)
	}
}

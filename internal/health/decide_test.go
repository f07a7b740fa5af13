package health

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// change alters the facts of voter a, which serves together with b and c.
type change func(*Facts)

func factsAfter(changes []change) Facts {
	f := serving("a", "b", "c")
	for _, apply := range changes {
		apply(&f)
	}
	return f
}

func inPhase(phase cluster.Phase) change { return func(f *Facts) { f.Self.Phase = phase } }
func withoutQuorum(f *Facts)             { f.Etcd.Quorum = false }
func notReady(f *Facts)                  { f.Etcd.EtcdSummary = cluster.EtcdSummary{State: cluster.EtcdRunning} }
func stopped(f *Facts)                   { f.Etcd.EtcdSummary = cluster.EtcdSummary{} }
func silent(f *Facts)                    { f.Etcd.State = cluster.EtcdSilent }
func defragmenting(f *Facts)             { f.Etcd.Defragmenting = true }
func lostDisk(f *Facts)                  { f.Machine = problem.New(problem.DataDirUnavailable, "the disk is gone") }
func heldUp(f *Facts)                    { f.Self.Problem = problem.New(problem.Cloned, "a copy runs") }
func refusingClients(f *Facts)           { f.ClientPort = problem.New(problem.ClientsRefused, "refused") }

func misdirected(f *Facts) {
	f.Misdirected = Misdirected("https://a:1", netip.MustParseAddr("127.0.1.1"), "127.0.0.2:1")
}

func exited(exit cluster.Exit) change { return func(f *Facts) { f.Etcd.Exit = &exit } }

func chore(reason problem.Reason) change {
	return func(f *Facts) { f.Chores = append(f.Chores, *problem.New(reason, "a chore")) }
}

func alarmed(kind cluster.AlarmKind, member cluster.ID) change {
	return func(f *Facts) { f.Etcd.Alarms = append(f.Etcd.Alarms, cluster.Alarm{Kind: kind, Member: member}) }
}

func idOf(name string) cluster.ID { return cluster.ID(name[0]-'a') + 1 }

// supervisorDown makes a node's supervisor refuse calls, while its etcd stays connected.
func supervisorDown(name string) change {
	return func(f *Facts) {
		refused := &wire.Fault{Kind: wire.NoAnswer, Message: "connection refused"}
		f.Peers.Probes = append(f.Peers.Probes, wire.ProbeResult{URL: "https://" + name + ":1", Fault: refused})
	}
}

func down(name string) change {
	return func(f *Facts) {
		supervisorDown(name)(f)
		f.Etcd.Connected = slices.DeleteFunc(f.Etcd.Connected, func(id cluster.ID) bool { return id == idOf(name) })
	}
}

// answering makes a member answer that it serves, and that its data has the given hash.
func answering(name string, hash uint32) change {
	return func(f *Facts) {
		probe := wire.ProbeResult{URL: "https://" + name + ":1"}
		probe.Node = wire.NodeStatus{Instance: "running", Phase: cluster.PhaseVoter, ClusterID: 7, MemberID: idOf(name)}
		probe.Node.Etcd = cluster.EtcdSummary{State: cluster.EtcdRunning, Ready: true, Quorum: true}
		probe.Gauges.Digest.Hash = hash
		f.Peers.Probes = append(f.Peers.Probes, probe)
	}
}

func ownHash(hash uint32) change {
	return func(f *Facts) {
		f.Etcd.ClusterID = f.Self.ClusterID
		f.Etcd.MemberID = f.Self.MemberID
		f.Etcd.Digest.Hash = hash
	}
}

func TestWhyNotServing(t *testing.T) {
	learner := inPhase(cluster.PhaseLearner)
	crashed := exited(cluster.Exit{Kind: cluster.ExitCrashed, Streak: 1})
	crashedAgain := exited(cluster.Exit{Kind: cluster.ExitCrashed, Streak: 2})
	checked := func(files cluster.Exit) change {
		files.Kind = cluster.ExitCrashed
		files.Streak = 3
		return exited(files)
	}

	for _, c := range []struct {
		name    string
		changes []change
		want    string
	}{
		{"the machine comes first", []change{lostDisk, heldUp, stopped, crashed}, "DataDirUnavailable: "},
		{"then the join loop", []change{heldUp, learner, chore(problem.DiskFull), stopped, crashed}, "Cloned: "},
		{"a learner without room", []change{learner, chore(problem.DiskFull), stopped, crashed}, "DiskFull: a chore"},
		{"a learner with another chore", []change{learner, chore(problem.SnapshotFailed)}, "CatchingUp: "},
		{"a voter's chore explains nothing", []change{chore(problem.DiskFull), withoutQuorum}, "NoQuorum: "},

		{"etcd has crashed", []change{stopped, crashed}, "EtcdFailed: etcd stopped"},
		{"it runs again after one crash", []change{notReady, crashed}, "EtcdStarting: etcd has started"},
		{"it runs between crashes", []change{notReady, crashedAgain}, "EtcdFailed: etcd stopped"},
		{"it has been ready since", []change{withoutQuorum, crashedAgain}, "NoQuorum: "},
		{
			"it runs after failures of the environment",
			[]change{notReady, exited(cluster.Exit{Kind: cluster.ExitEnvironment, Streak: 5})}, "EtcdStarting: ",
		},
		{"a full disk", []change{stopped, exited(cluster.Exit{Kind: cluster.ExitDiskFull})}, "DiskFull: "},
		{"a port in use", []change{stopped, exited(cluster.Exit{Kind: cluster.ExitPortInUse})}, "PortInUse: "},
		{"locked files", []change{stopped, exited(cluster.Exit{Kind: cluster.ExitLocked})}, "EtcdFailed: another program"},
		{"told to be removed", []change{stopped, exited(cluster.Exit{Kind: cluster.ExitExpelled})}, "NoQuorum: a member"},
		{
			"damaged files",
			[]change{stopped, checked(cluster.Exit{Files: &cluster.Examination{Verdict: cluster.FilesDamaged}})},
			"DataDamaged: ",
		},
		{
			"files that could not be checked are not called damaged",
			[]change{stopped, checked(cluster.Exit{Files: &cluster.Examination{}})}, "EtcdFailed: etcd keeps stopping, and its",
		},

		{"etcd is silent", []change{silent, defragmenting}, "EtcdFailed: etcd has stopped answering"},
		{"a defragmentation", []change{defragmenting, withoutQuorum}, "EtcdStarting: etcd is being defragmented"},
		{"no cluster yet", []change{inPhase(cluster.PhaseDiscovering), stopped}, "WaitingForServers: "},
		{"not admitted yet", []change{inPhase(cluster.PhaseJoining), stopped}, "CatchingUp: this node is asking"},
		{"founding", []change{inPhase(cluster.PhaseFounding)}, "EtcdStarting: etcd is starting"},
		{"not started yet", []change{stopped, down("b"), down("c")}, "EtcdStarting: etcd is starting"},

		{
			"a majority is down", []change{notReady, down("b"), down("c")},
			"NoQuorum: 1 of 3 voters reachable, 2 needed; b (b:1): connection refused; c (c:1): connection refused",
		},
		{
			"a connected etcd counts without its supervisor", []change{withoutQuorum, supervisorDown("b"), down("c")},
			"NoQuorum: 2 of 3 voters reachable, but no quorum confirms a read; c (c:1)",
		},
		{"a learner of a cluster with quorum", []change{learner, notReady, answering("b", 0)}, "CatchingUp: "},
		{"a voter behind the others", []change{notReady, answering("b", 0)}, "EtcdStarting: the other members have quorum"},
	} {
		why := WhyNotServing(factsAfter(c.changes))
		if got := fmt.Sprintf("%s: %s", why.Reason, why.Message); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestProblemsAndTheirOrder(t *testing.T) {
	claimed := func(f *Facts) { f.Peers.RecentClaims = []wire.Claim{{ClusterID: 8}, {ClusterID: 9}} }
	expectingFive := func(f *Facts) { f.Expected.Voters = 5 }
	restored := func(ago time.Duration) change {
		return func(f *Facts) {
			f.Self.History = cluster.History{{By: f.Self.ClusterID, At: time.Time{}.Add(-ago)}}
			f.Expected.Servers = []string{"https://d:1"}
		}
	}
	corrupt := alarmed(cluster.AlarmCorrupt, idOf("b"))

	for _, c := range []struct {
		name    string
		changes []change
		serves  bool
		// want has each problem's reason and subject.
		want string
	}{
		{"all is well", nil, true, ""},
		{"each member once", []change{down("b"), supervisorDown("c")}, true, "MemberUnreachable/b MemberUnreachable/c"},
		{
			"a lost quorum hides members and sizes",
			[]change{withoutQuorum, down("b"), down("c"), expectingFive}, false, "NoQuorum",
		},
		{"clients are refused", []change{refusingClients, down("b")}, false, "ClientsRefused MemberUnreachable/b"},
		{"a lost quorum hides the client port", []change{refusingClients, withoutQuorum}, false, "NoQuorum"},
		{"the explanation is not repeated", []change{heldUp, stopped}, false, "Cloned"},
		{"the join loop is heard behind the machine", []change{lostDisk, heldUp}, false, "DataDirUnavailable Cloned"},
		{
			"everything at once",
			[]change{expectingFive, down("c"), chore(problem.SnapshotFailed), alarmed(cluster.AlarmNoSpace, 1), claimed, heldUp},
			true, "Cloned ClusterMismatch QuotaExceeded SnapshotFailed MemberUnreachable/c TooFewVoters",
		},

		{"a misdirected URL is a warning", []change{misdirected}, true, "PeerUnreachable"},
		{"it follows an unrelated cause", []change{misdirected, withoutQuorum}, false, "NoQuorum PeerUnreachable"},
		{"it replaces its symptom", []change{misdirected, inPhase(cluster.PhaseDiscovering)}, false, "WaitingForServers"},

		{"a silent server after a restore", []change{restored(time.Hour), down("d")}, true, "Superseded/d:1"},
		{"and a day later", []change{restored(25 * time.Hour), down("d")}, true, ""},

		{
			"the majority overrules the alarm",
			[]change{corrupt, ownHash(1), answering("b", 1), answering("c", 2)}, true, "DataDamaged/c",
		},
		{
			"equal hashes leave the alarm",
			[]change{corrupt, ownHash(1), answering("b", 1), answering("c", 1)}, true, "DataDamaged/b",
		},
		{
			"no majority blames nobody",
			[]change{corrupt, ownHash(3), answering("b", 2), answering("c", 1)}, true, "DataDamaged",
		},
		{"a hash is still to come", []change{corrupt, ownHash(1), answering("c", 0)}, true, "DataDamaged"},
		{"its own hash clears a member", []change{corrupt, ownHash(1), answering("b", 1)}, true, "DataDamaged"},
	} {
		f := factsAfter(c.changes)
		var got []string
		for _, p := range Problems(f) {
			got = append(got, strings.TrimSuffix(string(p.Reason)+"/"+p.Subject(), "/"))
		}
		if strings.Join(got, " ") != c.want || f.Serving() != c.serves {
			t.Errorf("%s: got %q and serving %t, want %q and %t", c.name, got, f.Serving(), c.want, c.serves)
		}
	}
}

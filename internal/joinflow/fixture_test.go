package joinflow

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// The tests are about node a, in a cluster with b and c.
const (
	ourCluster   cluster.ID = 0xc1
	newCluster   cluster.ID = 0xc2
	otherCluster cluster.ID = 0xc3

	idOfA   cluster.ID = 0xa
	idOfB   cluster.ID = 0xb
	idOfC   cluster.ID = 0xc
	spareID cluster.ID = 0xf
)

var (
	ipOfA = netip.MustParseAddr("192.0.2.1")
	noon  = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
)

func endpointsOf(host string) cluster.Endpoints {
	return cluster.Endpoints{
		SupervisorURL: cluster.URL(host, 9345),
		PeerURL:       cluster.URL(host, 2380),
		ClientURL:     cluster.URL(host, 2379),
	}
}

func urlOf(host string) string { return endpointsOf(host).SupervisorURL }

func threeVoters() cluster.Members {
	return cluster.Members{
		{ID: idOfA, Name: "a", NodeID: "node-a", Endpoints: endpointsOf("a")},
		{ID: idOfB, Name: "b", NodeID: "node-b", Endpoints: endpointsOf("b")},
		{ID: idOfC, Name: "c", NodeID: "node-c", Endpoints: endpointsOf("c")},
	}
}

func placeOfA() Place {
	return Place{
		ClusterID: ourCluster,
		MemberID:  idOfA,
		PeerURL:   endpointsOf("a").PeerURL,
		Leads:     Leads{Members: threeVoters()},
	}
}

func voterA() Member { return Member{Place: placeOfA(), Voter: true} }

// A change is one fact of a test case.
type change func(*State, *Observation)

// A stepCase starts from a node that has the CAs, a stopped etcd and no peers in touch.
type stepCase struct {
	name  string
	given []change
	// want is the decision as summary writes it.
	want string
}

func given(changes ...change) []change { return changes }

func situation(stage Stage, changes ...change) (State, Observation) {
	s := State{NodeID: "node-a", Name: "a", NodeIP: ipOfA, Stage: stage}
	o := Observation{
		Now:         noon,
		Uptime:      time.Minute,
		Self:        wire.NodeStatus{NodeID: "node-a", Instance: "run-5", Endpoints: endpointsOf("a")},
		NodeIP:      ipOfA,
		Credentials: Trusted,
		SpareID:     spareID,
		Peers:       wire.PeerView{AllTried: true, HeardEnough: true},
	}
	o.Etcd.State = cluster.EtcdStopped
	for _, apply := range changes {
		apply(&s, &o)
	}
	return s, o
}

func checkSteps(t *testing.T, stage Stage, common []change, cases []stepCase) {
	t.Helper()
	for _, c := range cases {
		s, o := situation(stage, append(common[:len(common):len(common)], c.given...)...)
		d := Decide(s, o)
		if got := summary(d); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
		if d.Save != nil {
			checkSurvivesARestart(t, c.name, *d.Save, o.here())
		}
	}
}

// checkSurvivesARestart checks that a saved state is read back as it was.
func checkSurvivesARestart(t *testing.T, name string, s State, here address) {
	t.Helper()
	file := s.encode()
	if err := file.check(); err != nil {
		t.Errorf("%s: the saved file is not valid: %v", name, err)
	}
	if copied, ok := s.Stage.(Cloned); ok {
		s.Stage = copied.Stage
	}
	if read := file.decode(here); !reflect.DeepEqual(read, s) {
		t.Errorf("%s: saved\n%+v\nand read\n%+v", name, s, read)
	}
}

// summary writes what matters of a decision in one line.
func summary(d Decision) string {
	var parts []string
	if d.Save != nil {
		parts = append(parts, stateSummary(*d.Save))
	}
	if d.Cloned != nil {
		parts = append(parts, "Cloned")
	}
	if d.Act != ActNone {
		parts = append(parts, strings.TrimSpace(string(d.Act)+" "+string(d.Op)))
	}
	if d.Problem != nil {
		parts = append(parts, string(d.Problem.Reason))
	}
	switch {
	case d.Verdict == nil:
	case d.Verdict.Refusal != nil:
		parts = append(parts, "refused "+string(d.Verdict.Refusal.Reason))
	case d.Verdict.Changed:
		parts = append(parts, "done")
	default:
		parts = append(parts, "unchanged")
	}
	return strings.Join(parts, ", ")
}

func stateSummary(s State) string {
	text := "save " + reflect.TypeOf(s.Stage).Name()
	if is[Member](s.Stage) {
		text = "save " + string(s.Stage.Phase())
	}
	if place := s.Stage.place(); place.ClusterID != 0 {
		text += fmt.Sprintf(" %s/%s", place.ClusterID, place.MemberID)
	}
	if former := formerID(s.Stage); former != 0 {
		text += " after " + former.String()
	}
	if s.SetAside != nil {
		_, cause, _ := strings.Cut(s.SetAside.Name, "-")
		text += " aside=" + cause
		if s.SetAside.Trust {
			text += "+keys"
		}
	}
	if s.Order.Intent != "" {
		text += " order=" + string(s.Order.Intent)
	}
	return text
}

func holding(credentials Credentials) change {
	return func(_ *State, o *Observation) { o.Credentials = credentials }
}

func after(act Act) change { return func(_ *State, o *Observation) { o.LastAct = act } }

func justStarted(_ *State, o *Observation) {
	o.Uptime = time.Millisecond
	o.Peers.AllTried = false
	o.Peers.HeardEnough = false
}

func clockNotSet(_ *State, o *Observation) { o.Now = time.Unix(0, 0) }

func portTaken(_ *State, o *Observation) { o.PortProblem = problem.New(problem.PortInUse, "taken") }

func dataOf(clusterID, memberID cluster.ID) change {
	return func(_ *State, o *Observation) {
		o.Data = cluster.Data{Present: true, ClusterID: clusterID, MemberID: memberID, Committed: true}
	}
}

var ownData = dataOf(ourCluster, idOfA)

func noData(_ *State, o *Observation) { o.Data = cluster.Data{} }

func etcdRuns(_ *State, o *Observation) { o.Etcd.State = cluster.EtcdRunning }

func etcdServes(_ *State, o *Observation) {
	o.Etcd.EtcdSummary = cluster.EtcdSummary{State: cluster.EtcdRunning, Ready: true, Quorum: true}
	o.Etcd.ClusterID = ourCluster
	o.Etcd.MemberID = idOfA
	o.Etcd.Members = threeVoters()
}

func etcdExited(exit cluster.Exit) change {
	return func(_ *State, o *Observation) { o.Etcd.Exit = &exit }
}

var etcdDiesOfDamage = etcdExited(cluster.Exit{
	Kind: cluster.ExitCrashed, Cause: "panic", Files: &cluster.Examination{Verdict: cluster.FilesDamaged},
})

func statusOfB() wire.NodeStatus {
	return wire.NodeStatus{
		NodeID: "node-b", Instance: "run-b", Phase: cluster.PhaseVoter,
		ClusterID: ourCluster, MemberID: idOfB, Endpoints: endpointsOf("b"),
		Etcd: cluster.EtcdSummary{State: cluster.EtcdRunning},
	}
}

func answers(node wire.NodeStatus) change {
	return func(_ *State, o *Observation) {
		reply := wire.PingReply{Node: node, Members: threeVoters()}
		o.Peers.Probes = append(o.Peers.Probes, wire.ProbeResult{URL: node.SupervisorURL, At: noon, PingReply: reply})
	}
}

func othersHaveQuorum(s *State, o *Observation) {
	b := statusOfB()
	b.Etcd.Quorum = true
	answers(b)(s, o)
}

func claimedBy(clusterID cluster.ID) change {
	return func(_ *State, o *Observation) {
		o.Peers.Claims = []wire.Claim{{ClusterID: clusterID, From: urlOf("b")}}
		o.Peers.RecentClaims = o.Peers.Claims
	}
}

func leaderAnswers(outcome wire.Outcome) change {
	return func(_ *State, o *Observation) {
		o.Answer = &wire.Answer{Outcome: outcome, ClusterID: ourCluster, Member: cluster.Member{ID: idOfA}}
	}
}

func leaderRefuses(reason problem.Reason) change {
	return func(_ *State, o *Observation) {
		o.Answer = &wire.Answer{Outcome: wire.OutcomeRefused, Problem: problem.New(reason, "the leader's words")}
	}
}

func typed(intent Intent) change {
	return func(_ *State, o *Observation) { o.Command = &Command{Intent: intent, Actor: "root"} }
}

func forced(_ *State, o *Observation) { o.Command = &Command{Intent: IntentRejoin, Force: true} }

func ordered(intent Intent) change {
	return func(s *State, _ *Observation) { s.Order = Order{Intent: intent, Actor: "root"} }
}

func in(stage Stage) change { return func(s *State, _ *Observation) { s.Stage = stage } }

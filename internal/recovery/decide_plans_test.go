package recovery

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const (
	ownCluster   cluster.ID = 7
	otherCluster cluster.ID = 8
)

// lostQuorum is voter a of a cluster of five. b answers with the same log, and the other
// three are off.
func lostQuorum() Situation {
	s := Situation{Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Log: logAt(3, 50)}
	for i, name := range []string{"a", "b", "c", "d", "e"} {
		member := cluster.Member{ID: cluster.ID(i + 1), Name: name}
		member.SupervisorURL = "https://" + name + ":1"
		s.Self.Members = append(s.Self.Members, member)
	}
	s.Self.NodeStatus = answerOf(s.Self.Members[0]).Node
	s.Others = []wire.RecoveryStatus{answerOf(s.Self.Members[1])}
	return s
}

func answerOf(member cluster.Member) wire.RecoveryStatus {
	node := wire.NodeStatus{
		Name: member.Name, NodeID: cluster.NodeID(member.Name), Instance: cluster.Instance(member.Name),
		Phase: cluster.PhaseVoter, ClusterID: ownCluster, MemberID: member.ID, Endpoints: member.Endpoints,
	}
	node.Etcd.State = cluster.EtcdRunning
	return wire.RecoveryStatus{URL: member.SupervisorURL, Node: node, Log: logAt(3, 50)}
}

func logAt(term uint64, revision uint32) *cluster.LogEnd {
	return &cluster.LogEnd{Term: term, Index: uint64(revision) + 10, Revision: int64(revision)}
}

// Changes to lostQuorum that both tables use.

func cAnswers(s *Situation) { s.Others = append(s.Others, answerOf(s.Self.Members[2])) }

func originalAnswers(s *Situation) {
	original := answerOf(s.Self.Members[0])
	original.Node.Instance = "original"
	s.Others = append(s.Others, original)
}

func bRecovered(earlier cluster.Replacement) func(*Situation) {
	return func(s *Situation) {
		earlier.By = otherCluster
		s.Others[0].Node.ClusterID = otherCluster
		s.Others[0].History = cluster.History{earlier}
	}
}

// outcome is what a case expects: a refusal or a plan, and a part of its text.
type outcome struct {
	refusal  problem.Reason
	replaces cluster.ID
	accepted cluster.Position
	served   int64
	isCopy   bool
	better   string
	says     string
}

func (want outcome) check(t *testing.T, plan api.RecoveryPlan, refusal *problem.Problem) {
	t.Helper()
	got := outcome{
		replaces: plan.Replaces, accepted: plan.Accepted, served: plan.Served, isCopy: plan.Copy, better: plan.Better,
	}
	text := strings.Join(plan.Notes, "\n") + plan.Existing
	if refusal != nil {
		got = outcome{refusal: refusal.Reason}
		text = refusal.Message
	}
	got.says = want.says
	if got != want || !strings.Contains(text, want.says) {
		t.Errorf("got  %+v\nwant %+v\nthe text is %q", got, want, text)
	}
}

func TestPlanRestore(t *testing.T) {
	replacesUpTo := func(term uint64, revision int64, says string) outcome {
		accepted := cluster.Position{Term: term, Revision: revision}
		return outcome{replaces: ownCluster, accepted: accepted, served: revision, says: says}
	}
	bRestored := func(ago time.Duration) func(*Situation) {
		return func(s *Situation) {
			s.Self.History = cluster.History{{By: ownCluster, Snapshot: "sum", Node: "b", At: s.Now.Add(-ago)}}
		}
	}
	wiped := func(s *Situation) { *s = Situation{Self: wire.LocalNode{NodeStatus: wire.NodeStatus{Instance: "a"}}} }
	for name, c := range map[string]struct {
		change func(*Situation)
		from   Origin
		want   outcome
	}{
		"a stopped cluster loses what is known": {
			want: replacesUpTo(3, 50, "up to revision 50"),
		},
		"the furthest member bounds the loss": {
			change: func(s *Situation) { s.Others[0].Log = logAt(4, 60) },
			want:   replacesUpTo(4, 60, "No answer from c ("),
		},
		"a snapshot of this cluster may be further still": {
			from: Origin{ClusterID: ownCluster, Revision: 90},
			want: replacesUpTo(3, 90, "up to revision 90"),
		},
		"a snapshot of another cluster only raises the first revision": {
			from: Origin{ClusterID: otherCluster, Revision: 90},
			want: outcome{replaces: ownCluster, accepted: cluster.Position{Term: 3, Revision: 50}, served: 90},
		},
		"this node's own data is not needed": {
			change: func(s *Situation) { s.Log = nil },
			want:   replacesUpTo(3, 50, "It replaces cluster"),
		},
		"a running cluster loses everything": {
			change: cAnswers,
			want:   outcome{replaces: ownCluster, accepted: cluster.Everything(), served: 50, says: "the running cluster"},
		},
		"a copy of a running node replaces nothing": {
			change: originalAnswers,
			want:   outcome{isCopy: true, served: 50, says: "is not touched"},
		},
		"a disk at another address is treated as a copy": {
			change: func(s *Situation) { s.Self.AddressChanged = true },
			want:   outcome{isCopy: true, served: 50, says: "another address"},
		},
		"a removed node replaces nothing": {
			change: func(s *Situation) { s.Self.Phase = cluster.PhaseRemoved },
			want:   outcome{served: 50, says: "replaces no other"},
		},
		"nor does one that a quorum has dropped": {
			change: func(s *Situation) {
				s.Others[0].Node.Etcd.Quorum = true
				s.Others[0].Members = s.Self.Members[1:]
			},
			want: outcome{served: 50, says: "replaces no other"},
		},
		"a new machine makes a new cluster": {
			change: wiped,
			want:   outcome{says: "replaces no other"},
		},
		"but not beside a cluster that it cannot ask": {
			change: func(s *Situation) {
				wiped(s)
				s.SignsOfLife = []string{"https://b:1"}
			},
			want: outcome{refusal: problem.MemberUnreachable, says: "https://b:1"},
		},
		"if-empty leaves a cluster alone": {
			from: Origin{IfEmpty: true},
			want: outcome{says: "this node has cluster"},
		},
		"another node has replaced this cluster": {
			change: bRecovered(cluster.Replacement{Of: ownCluster}),
			want:   outcome{refusal: problem.Superseded, says: "the successor of this node's cluster"},
		},
		"another node has restored this snapshot": {
			change: bRecovered(cluster.Replacement{Snapshot: "sum"}),
			from:   Origin{Checksum: "sum"},
			want:   outcome{refusal: problem.Superseded, says: "a successor of the snapshot's cluster"},
		},
		"this node has just followed that restore": {
			change: bRestored(time.Minute),
			from:   Origin{Checksum: "sum"},
			want:   outcome{refusal: problem.Superseded, says: "b has just restored"},
		},
		"an hour later it is a new restore": {
			change: bRestored(time.Hour),
			from:   Origin{Checksum: "sum"},
			want:   replacesUpTo(3, 50, "It replaces cluster"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := lostQuorum()
			if c.change != nil {
				c.change(&s)
			}
			plan, refusal := PlanRestore(s, c.from)
			c.want.check(t, plan, refusal)
		})
	}
}

func TestPlanForce(t *testing.T) {
	goesAhead := func(says string) outcome {
		return outcome{replaces: ownCluster, accepted: cluster.Position{Term: 3}, served: 50, says: says}
	}
	for name, c := range map[string]struct {
		change func(*Situation)
		want   outcome
	}{
		"a member that is not ahead follows": {
			change: func(*Situation) {},
			want:   goesAhead("b answers and is not ahead"),
		},
		"a member that cannot read its log is named": {
			change: func(s *Situation) { s.Others[0].Log = nil },
			want:   goesAhead("b answers, but cannot read its log"),
		},
		"the furthest member is the better one": {
			change: func(s *Situation) {
				cAnswers(s)
				s.Others[0].Log = logAt(4, 55)
				s.Others[1].Log = logAt(3, 70)
				s.Others[1].Node.Etcd.State = cluster.EtcdStopped
			},
			want: outcome{
				replaces: ownCluster, accepted: cluster.Position{Term: 4, Revision: 70}, served: 70,
				better: "b", says: "c is further ahead",
			},
		},
		"a disk at another address gets a warning": {
			change: func(s *Situation) { s.Self.AddressChanged = true },
			want:   goesAhead("If it is a copy"),
		},
		"a learner that has served will do": {
			change: func(s *Situation) {
				s.Self.Phase = cluster.PhaseLearner
				s.Self.Members[0].ClientURL = "https://a:2"
			},
			want: goesAhead("with all that a has"),
		},
		"a learner that never served will not": {
			change: func(s *Situation) { s.Self.Phase = cluster.PhaseLearner },
			want:   outcome{refusal: problem.CatchingUp},
		},
		"nor will an empty log": {
			change: func(s *Situation) { s.Log = &cluster.LogEnd{} },
			want:   outcome{refusal: problem.CatchingUp},
		},
		"the log is lost": {
			change: func(s *Situation) { s.Log = nil },
			want:   outcome{refusal: problem.DataDamaged},
		},
		"a log that could not be read is not called damaged": {
			change: func(s *Situation) {
				s.Log = nil
				s.LogReadError = errors.New("signal: killed")
			},
			want: outcome{refusal: problem.EtcdFailed, says: "may still be undamaged"},
		},
		"an explained read error is passed on": {
			change: func(s *Situation) {
				s.Log = nil
				s.LogReadError = problem.New(problem.DiskFull, "no space")
			},
			want: outcome{refusal: problem.DiskFull, says: "no space"},
		},
		"a node that is no member": {
			change: func(s *Situation) { s.Self.Phase = cluster.PhaseJoining },
			want:   outcome{refusal: problem.BadRequest, says: "phase joining"},
		},
		"a copy of a running node": {
			change: originalAnswers,
			want:   outcome{refusal: problem.Cloned},
		},
		"another member has a quorum": {
			change: func(s *Situation) { s.Others[0].Node.Etcd.Quorum = true },
			want:   outcome{refusal: problem.BadRequest, says: "b has one"},
		},
		"a majority is starting": {
			change: cAnswers,
			want:   outcome{refusal: problem.BadRequest, says: "3 of its 5 voters"},
		},
		"starting this daemon would make a majority": {
			change: func(s *Situation) {
				cAnswers(s)
				s.Offline = true
				s.Self.Etcd.State = cluster.EtcdStopped
			},
			want: outcome{refusal: problem.BadRequest, says: "3 of its 5 voters"},
		},
		"a member that answers twice counts once": {
			change: func(s *Situation) { s.Others = append(s.Others, s.Others[0]) },
			want:   goesAhead("No answer from c ("),
		},
		"a member is alive and cannot be told": {
			change: func(s *Situation) { s.OnPeerPort = []cluster.ID{3} },
			want:   outcome{refusal: problem.MemberUnreachable, says: "cluster: c ("},
		},
		"another node has replaced this cluster": {
			change: bRecovered(cluster.Replacement{Of: ownCluster}),
			want:   outcome{refusal: problem.Superseded},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := lostQuorum()
			c.change(&s)
			plan, refusal := PlanForce(s)
			c.want.check(t, plan, refusal)
		})
	}
}

package e2e

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

func (n *node) forceQuorum() api.Recovered {
	n.Helper()
	forced := n.want(n.cli("force-quorum", "--yes", "--output", "json"), 0, `"changed": true`)
	return decode[api.Recovered](n.site, forced.stdout)
}

// waitCaughtUp waits until every node has all that is committed.
func waitCaughtUp(nodes ...*node) {
	for _, n := range nodes {
		n.Helper()
		n.waitVoter()
	}
}

// loseFollowers stops a leader's followers, and leaves writes in its log that no quorum
// has seen. It is the log of a follower whose lost leader had acknowledged them.
func loseFollowers(nodes []*node, keys ...string) (leader *node, lost []*node) {
	leader, lost = leaderOf(nodes...)
	leader.Helper()
	waitCaughtUp(nodes...)
	client := leader.etcd()
	must(client.Get(leader.briefly(), "connect"))
	for _, n := range lost {
		n.signalChild(syscall.SIGSTOP)
	}
	ctx, cancel := context.WithCancel(leader.Context())
	defer cancel()
	for _, key := range keys {
		go func() { _, _ = client.Put(ctx, key, "in the tail") }()
	}
	leader.eventually("the writes to reach the WAL", func() error {
		wal := must(os.Open(leader.walFile()))
		defer wal.Close()
		if containsAll(string(must(io.ReadAll(io.LimitReader(wal, 1<<20)))), keys...) != nil {
			return errors.New("they are not there")
		}
		return nil
	})
	killAll(lost...)
	leader.waitFailure(problem.NoQuorum, "supervisor force-quorum")
	return leader, lost
}

func TestCoreForceQuorum(t *testing.T) {
	s := newSite(t)
	nodes := s.formEqual(3, 200)
	s.want(nodes[0].cli("force-quorum", "--yes"), 1, "has not lost its quorum")
	lease := must(nodes[0].etcd().Grant(s.briefly(), 3600))
	must(nodes[0].etcd().Put(s.briefly(), "/leased", "x", clientv3.WithLease(lease.ID)))
	survivor, lost := loseFollowers(nodes, "/data/tail")
	old := survivor.record().ClusterID
	refused := cluster.HostPort(lost[0].URL()) + ": connection refused"
	s.want(survivor.cli("force-quorum"), 2, "No answer from", refused, "add --yes")

	r := survivor.forceQuorum()
	if r.Replaces != old || r.ClusterID == old {
		t.Fatalf("forced %+v out of cluster %s", r, old)
	}
	wantKeys(201, survivor)
	if keys := must(survivor.etcd().TimeToLive(s.briefly(), lease.ID, clientv3.WithAttachedKeys())).Keys; len(keys) != 1 {
		t.Error("the lease has the keys", keys)
	}
	s.want(survivor.cli("force-quorum", "--yes"), 1, "has not lost its quorum")

	// The lost nodes return together, and must not serve the old cluster.
	startAll(lost...)
	s.waitSuccessor(r, nodes...)
	// The recovery happens only once: a restart of the survivor does not repeat it.
	id := lost[0].record().MemberID
	s.waitSuccessor(r, survivor.stop().start(), lost[0], lost[1])
	wantKeys(201, nodes...)
	if lost[0].record().MemberID != id {
		t.Error("the survivor's restart cost a member its place")
	}
}

func TestLostNodesReturnTogetherAndTakeWrites(t *testing.T) {
	s := newSite(t)
	nodes := s.formEqual(3, 20)
	// The survivor's uncommitted writes reach a higher revision than the others will.
	survivor, lost := loseFollowers(nodes, "/tail/1", "/tail/2")
	r := survivor.forceQuorum()
	survivor.stop()
	startAll(lost...)
	lost[0].put("/data/only-they-have-it")
	waitCaughtUp(lost...)
	ids := []cluster.ID{lost[0].record().MemberID, lost[1].record().MemberID}

	survivor.start()
	for i, n := range lost {
		n.waitFailure(problem.Superseded, "writes whose loss nobody has accepted", "rejoin --force")
		n.wantSame(ids[i])
		if n.ChildPID() != 0 {
			t.Errorf("%s still runs etcd", n.Name)
		}
	}
	survivor.waitProblem(problem.Superseded, lost[0].URL())
	s.want(survivor.cli("status"), 0)
	wantKeys(20, survivor)

	// What they have learnt outlasts a restart, with the successor out of reach.
	stopAll(nodes...)
	startAll(lost...)
	for _, n := range lost {
		n.waitFailure(problem.Superseded, "writes whose loss nobody has accepted")
		s.want(n.cli("rejoin"), 1, "rejoin --force")
	}
	survivor.start()
	for i, n := range lost {
		s.want(n.cli("rejoin", "--force", "--yes"), 0, "a voter again")
		n.wantNew(ids[i], 1)
	}
	s.waitSuccessor(r, nodes...)
	wantKeys(20, nodes...)
}

func TestForceQuorumNamesABetterSurvivor(t *testing.T) {
	s := newSite(t)
	nodes := s.formEqual(4, 20)
	behind, ahead := nodes[0], nodes[1]
	waitCaughtUp(nodes...)
	behind.stop()
	ahead.put("/data/late")
	killAll(nodes[1:]...)
	// Its etcd stays down, so that the node that is behind cannot catch up from it.
	ahead.startWith(testhook.EnvLoadDelay + "=1h").waitFailure(problem.EtcdStarting)
	behind.start().waitFailure(problem.NoQuorum)
	s.want(behind.cli("force-quorum"), 2, "b is further ahead", "b is the better survivor")

	r := ahead.stop().forceQuorum()
	s.must(containsAll(strings.Join(r.Notes, " "), "a answers and is not ahead"))
	s.waitSuccessor(r, ahead.start(), behind)
	wantKeys(21, ahead, behind)
}

func TestForceQuorumOnALearner(t *testing.T) {
	s := newSite(t)
	a := s.alone().fill(200)
	s.waitRecords(a, 1)
	empty := s.joiner("empty", a).startWith(testhook.EnvCrash + "=start-etcd:before#1")
	empty.waitExit()
	learner := s.joiner("learner", a).startWith(testhook.EnvCrash + "=ask:promote:before#1")
	learner.waitExit()
	a.Kill()

	empty.start().waitFailure(problem.NoQuorum)
	s.want(empty.cli("force-quorum", "--yes"), 1, "never caught up")
	learner.start().waitFailure(problem.NoQuorum)
	s.waitSuccessor(learner.forceQuorum(), learner, empty)
	wantKeys(200, learner, empty)
}

func TestForceQuorumReplaysUnderAuth(t *testing.T) {
	s := newSite(t)
	nodes := s.formEqual(2, 5)
	nodes[0].enableAuth()
	survivor, _ := loseFollowers(nodes, "/data/tail")
	survivor.forceQuorum()
	wantKeys(6, survivor)
	if !must(survivor.etcd().AuthStatus(s.briefly())).Enabled {
		t.Error("the recovery switched authentication off")
	}
}

func TestTwoSuccessorsMeet(t *testing.T) {
	s := newSite(t)
	nodes := s.form(3, 20)
	a := nodes[0]
	b := nodes[1]
	c := nodes[2]
	s.waitRecords(a, 3)
	waitCaughtUp(nodes...)
	killAll(nodes...)
	a.forceQuorum()
	r := c.forceQuorum()
	startAll(a, c)
	for _, n := range []*node{a, c} {
		n.waitProblem(problem.ClusterMismatch, "was recovered twice")
		s.want(n.cli("status"), 1, "ClusterMismatch (critical")
	}
	s.want(a.cli("rejoin", "--force", "--yes"), 0, "a voter again")
	s.waitSuccessor(r, a, b.start(), c)
	wantKeys(20, nodes...)
}

// recoverOnce restores a snapshot or, without one, forces a quorum, and does so
// again if a crash came before it took effect. It calls the daemon itself, since
// the command would take the place of one that is about to restart.
func (n *node) recoverOnce(old cluster.ID, path string) {
	n.Helper()
	client := apiclient.New(n.Dir)
	n.eventually("the recovery", func() error {
		if n.record().ClusterID != old {
			return nil
		}
		var source *snapshot.Source
		if path != "" {
			source = new(must(snapshot.OpenFile(path, true)))
			defer source.Close()
		}
		plan, err := client.Plan(n.Context(), source, tlsutil.Token{}, nil)
		if err == nil {
			_, err = client.Carry(n.Context(), plan, func(api.Progress) {})
		}
		return err
	})
}

func TestSweepRestore(t *testing.T) {
	required := []string{
		"receive:after#1",
		"build:after#1",
		"write:state.json:before#1",
		"write:state.json:after#1",
		"move:etcd:after#1",
		"move:etcd:after#2",
	}
	sweep(t, required, func(s *site, arm func(*node)) {
		a := s.alone().fill(10)
		s.waitRecords(a, 1)
		path, old := a.save(), a.record().ClusterID
		a.put("/data/lost")
		arm(a.stop())
		a.recoverOnce(old, path)
		s.waitFormed(a)
		wantKeys(10, a)
		if left := fingerprint(a.Dir.Recovery("")); left != "" || len(a.setAside()) != 1 {
			s.Fatal("set aside", a.setAside(), "and left", left)
		}
	})
}

func TestSweepForceQuorum(t *testing.T) {
	sweep(t, []string{"replay:after#1", "build:after#1", "move:etcd:after#1"}, func(s *site, arm func(*node)) {
		nodes := s.formEqual(2, 10)
		a, old := nodes[0], nodes[0].record().ClusterID
		killAll(nodes...)
		arm(a)
		a.recoverOnce(old, "")
		s.waitFormed(a)
		wantKeys(10, a)
	})
}

func TestSweepFollower(t *testing.T) {
	required := []string{"write:state.json:after#1", "write:state.json:after#2", "move:etcd:after#1"}
	sweep(t, required, func(s *site, arm func(*node)) {
		nodes := s.formEqual(2, 10)
		a, b := nodes[0], nodes[1]
		waitCaughtUp(a, b)
		killAll(a, b)
		r := a.forceQuorum()
		a.start().waitVoter()
		arm(b)
		s.waitSuccessor(r, a, b)
		wantKeys(10, b)
		if len(b.setAside()) != 1 {
			s.Fatal("set aside", b.setAside())
		}
	})
}

// A command that works in the daemon's place has the same crash points.
func TestRestoreKilledBeforeTheFirstStart(t *testing.T) {
	s := newSite(t)
	path := s.alone().fill(10).save()
	for _, point := range []string{
		"write:state.json:after#1",
		"write:authority.json:after#2",
		"move:etcd:before#1",
		"move:etcd:after#1",
	} {
		n := s.add("bare", "--cluster-init")
		crash := []string{testhook.EnvCrash + "=" + point}
		s.want(s.execute(n.command(crash, "snapshot", "restore", path, "--yes", "--token", secret)), -1)
		wantKeys(10, n.start().waitVoter())
		n.stop()
	}
}

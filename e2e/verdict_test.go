package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

func (n *node) wantRed(reason problem.Reason) {
	n.Helper()
	n.want(n.cli("status"), 1, string(reason))
	n.want(n.cli("wait", "--timeout", "100ms"), 1, string(reason))
	if resp := n.get("/readyz", nil); resp.code != http.StatusServiceUnavailable {
		n.Errorf("/readyz answers %+v", resp)
	}
}

func TestGreenMeansThatClientsGetIn(t *testing.T) {
	s := newSite(t)
	a := s.founder().start()
	missing := filepath.Join(s.root, "missing.crl")
	b := s.joiner("b", a, "--etcd-arg", "client-crl-file="+missing).start()
	b.waitFailure(problem.ClientsRefused, missing)
	b.wantRed(problem.ClientsRefused)
	a.waitProblem(problem.MemberUnreachable, "b (", "turns clients away")
	s.want(a.cli("wait", "--voters", "2", "--timeout", "100ms"), 1, "1 of the 2")

	// A port that lets only some clients in is no fault.
	b.stop().Args = []string{"--etcd-arg", "client-cert-allowed-hostname=app.example"}
	s.waitFormed(a, b.start())

	pid := a.ChildPID()
	var limit unix.Rlimit
	s.must(unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &limit))
	s.must(unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 100, Max: limit.Max}, nil))
	var held []net.Conn
	for range 100 {
		held = append(held, must(net.Dial("tcp", cluster.HostPort(a.ClientURL()))))
	}
	a.waitFailure(problem.ClientsRefused, "file descriptors")
	for _, conn := range held {
		s.must(conn.Close())
	}
	s.waitFormed(a, b)
}

func TestTheFirstAnswerNamesAVoterThatHasJustStopped(t *testing.T) {
	s := newSite(t)
	nodes := s.form(2, 0)
	a, b := nodes[0], nodes[1]
	// Frozen processes keep their connections, so nothing tells the other node.
	child := b.signalChild(syscall.SIGSTOP)
	b.Signal(syscall.SIGSTOP)
	defer func() { _ = syscall.Kill(child, syscall.SIGCONT) }()
	var failure *api.Failure
	s.eventually("the first failure", func() error {
		if _, err := a.info(); !errors.As(err, &failure) {
			return errors.New("it still answers")
		}
		return nil
	})
	if !strings.Contains(failure.Message, "1 of 2 voters reachable, 2 needed; b (") {
		t.Errorf("it says: %s", failure.Message)
	}
}

func TestASmallQuotaStopsNoWrites(t *testing.T) {
	s := newSite(t)
	small := []string{"--etcd-arg", "quota-backend-bytes=1000000"}
	a, b, c := s.form3(0)
	client := a.etcd()
	for i := range 3 {
		must(client.Put(s.briefly(), fmt.Sprint("big", i), strings.Repeat("x", 500_000)))
	}
	a.waitInfo("the size to be known", func(info api.Info) bool {
		return !slices.ContainsFunc(info.Members, func(m api.MemberInfo) bool { return m.DBSize < 1_500_000 })
	})
	const hint = "quota-backend-bytes=2147483648"
	d := s.joiner("d", a, small...).start()
	d.waitFailure(problem.SettingsDiffer, "too small", hint)
	c.stop().Args = small
	c.start().waitFailure(problem.SettingsDiffer, "too small", hint)
	a.waitProblem(problem.SettingsDiffer, "1000000 on c; 2147483648 on a and b")
	wantKeys(0, a, b)

	c.stop().Args = []string{"--etcd-arg", hint}
	d.stop().Args = c.Args
	s.waitFormed(a, b, c.start(), d.start())
	a.waitInfo("no problem", func(info api.Info) bool { return len(info.Problems) == 0 })
}

func TestSettingsThatAreOutOfDate(t *testing.T) {
	s := newSite(t)
	nodes := s.defineEqual(2)
	a, b := nodes[0], nodes[1]
	startAll(nodes...)
	s.waitFormed(nodes...)
	s.want(b.cli("leave", "--yes"), 0)
	a.waitProblem(problem.TooFewVoters, "1 of the 2", "expected-voters: 1")
	a.waitProblem(problem.SettingsDiffer, "no member is at "+b.URL(), "initial-servers: ["+a.URL()+"]")
	s.want(a.cli("status"), 0, "TooFewVoters")

	a.stop().Args = []string{"--initial-servers", a.URL()}
	a.startWith("ETCD_SUPERVISOR_TOKEN=another-token-than-the-clusters")
	info := a.waitProblem(problem.SettingsDiffer, "token")
	if len(info.Problems) != 1 {
		t.Errorf("after following the hints: %+v", info.Problems)
	}
}

func TestAllNodesWiped(t *testing.T) {
	s := newSite(t)
	nodes := s.defineEqual(2)
	a, b := nodes[0], nodes[1]
	startAll(nodes...)
	s.waitFormed(nodes...)
	snapshot := filepath.Join(s.root, "etcd.db")
	s.want(a.fill(10).cli("snapshot", "save", "--out", snapshot), 0)
	token := "ETCD_SUPERVISOR_TOKEN=" + s.read(a.Dir.Token())
	killAll(nodes...)
	for _, n := range nodes {
		n.wipe().startWith(token)
	}
	b.waitFailure(problem.WaitingForServers, "none of the nodes that this one knows is a member", "snapshot restore")
	if said := s.want(b.cli("snapshot", "restore", snapshot, "--yes"), 0).stderr; strings.Contains(said, "No answer") {
		t.Errorf("it takes an empty node for a silent one: %s", said)
	}
	s.waitFormed(nodes...)
	wantKeys(10, a)
}

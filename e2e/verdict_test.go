package e2e

import (
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func (n *node) wantRed(reason cluster.Reason) {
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
	b.waitFailure(cluster.ClientsRefused, missing)
	b.wantRed(cluster.ClientsRefused)
	a.waitProblem(cluster.MemberUnreachable, "b (", "turns clients away")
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
	a.waitFailure(cluster.ClientsRefused, "file descriptors")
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
	var failure *cluster.Failure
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

package e2e

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

func TestWrongTokens(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 0)[0]
	full := strings.TrimSpace(s.want(a.cli("token", "show"), 0, "::server:"+secret).stdout)
	wrongPin := "K10" + strings.Repeat("ab", 32) + "::server:" + secret

	b := s.joiner("b", a)
	for token, reason := range map[string]problem.Reason{
		"wrong":    problem.TokenRejected,
		full + "x": problem.TokenRejected,
		wrongPin:   problem.CAMismatch,
	} {
		b.startWith("ETCD_SUPERVISOR_TOKEN="+token).waitFailure(reason, a.URL())
		if _, err := os.Stat(b.stop().Dir.TLS("")); err == nil {
			t.Fatal("a refused node has certificates")
		}
		a.waitListed("a")
	}
	b.startWith("ETCD_SUPERVISOR_TOKEN= " + full + "\n")
	s.waitFormed(a, b)
}

// fakeServer poses as a supervisor and accepts anything.
func fakeServer(s *site, body string) (url string, headers *atomic.Pointer[http.Header]) {
	headers = new(atomic.Pointer[http.Header])
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		headers.Store(&r.Header)
		_, _ = w.Write([]byte(body))
	}))
	server.Config.ErrorLog = quiet()
	server.StartTLS()
	s.Cleanup(server.Close)
	return server.URL, headers
}

func TestImpostorServerLearnsNothing(t *testing.T) {
	s := newSite(t)
	url, headers := fakeServer(s, `{"card":{"phase":"voter","clusterID":"1"},"proof":"AAAA"}`)
	b := s.add("b", "--server", url)

	wrongPin := "K10" + strings.Repeat("ab", 32) + "::server:" + secret
	b.startWith("ETCD_SUPERVISOR_TOKEN=" + wrongPin).waitFailure(problem.CAMismatch)
	if got := headers.Load(); got != nil {
		t.Fatalf("a node with a full token sent %v to another CA's server", got)
	}

	b.stop().start().waitFailure(problem.TokenRejected, "did not prove")
	proof := headers.Load().Get("Authorization")
	if strings.Contains(proof, secret) || b.record().Phase != cluster.PhaseDiscovering {
		t.Fatalf("it sent %q and is in phase %s", proof, b.record().Phase)
	}
	a := s.founder().start().waitVoter()
	replayProof := func(r *http.Request, _ *tls.Config) { r.Header.Set("Authorization", proof) }
	resp, err := a.request(http.MethodPost, "/v1/greet", "", replayProof)
	if err != nil || resp.code != http.StatusUnauthorized {
		t.Fatalf("a proof replayed on another connection got %+v, %v", resp, err)
	}
}

func TestNameOrAddressInUse(t *testing.T) {
	s := newSite(t)
	nodes := s.form(2, 0)
	a, b := nodes[0], nodes[1]
	twin := s.joiner("b", a).start()
	twin.waitFailure(problem.NameConflict, "the name b", cluster.HostPort(b.PeerURL()), "node-name")

	squatter := s.joiner("c", a, "--advertise-address", b.IP)
	squatter.IP, squatter.Port = freshIP(), b.Port
	squatter.start().waitFailure(problem.NameConflict, "belongs to member b")
	s.waitFormed(a, b)

	twin.stop().Name = "d"
	s.waitFormed(a, b, twin.start())
}

func TestBadSettingsChangeNothing(t *testing.T) {
	s := newSite(t)
	n := s.add("a")
	for text, want := range map[string][]string{
		"cluster-init: true\nnode-nome: a\n":           {"config.yaml:2", `unknown setting "node-nome"`, `"node-name"`},
		"cluster-init: true\n\nhang-timeout: soon\n":   {"config.yaml:3", "hang-timeout", `"soon"`},
		"cluster-init: true\nserver: [a\n":             {"config.yaml:", "not valid YAML"},
		"cluster-init: true\netcd-arg: data-dir=/x\n":  {"config.yaml:2", "set by the supervisor"},
		"cluster-init: true\netcd-arg: no-such-flag=1": {"config.yaml:2", "no-such-flag"},
		"token: x\n":             {"cluster-init", "server", "initial-servers"},
		"server: " + s.ip + "\n": {"need a token"},
	} {
		path := s.write(filepath.Join(s.root, "config.yaml"), text)
		s.want(s.supervisor(append(n.ServerArgs(), "--config", path)...), 78, want...)
		if _, err := os.Stat(string(n.Dir)); err == nil {
			t.Fatalf("%q created the data directory", text)
		}
	}
	s.want(s.supervisor(append(n.ServerArgs(), "--peer-port", "x")...), 78, "--peer-port")
	s.want(s.supervisor("server", "--no-such-flag"), 2, "unknown flag")
	s.want(s.supervisor("stauts"), 2, `"status"`)
	s.want(s.supervisor("member"), 2)
	s.want(s.supervisor("member", "remove"), 2)
}

func TestSecondDaemonIsRefused(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 0)[0]
	state := fingerprint(a.Dir.State())
	s.want(s.supervisor(append(a.ServerArgs(), "--port", "29000")...), 1, "another supervisor is running", string(a.Dir))
	a.waitVoter()
	if fingerprint(a.Dir.State()) != state {
		t.Fatal("the second daemon wrote state.json")
	}
}

func (s *site) occupy(url string) net.Listener {
	s.Helper()
	l, err := net.Listen("tcp", cluster.HostPort(url))
	s.must(err)
	s.Cleanup(func() { _ = l.Close() })
	return l
}

func TestBusyPorts(t *testing.T) {
	s := newSite(t)
	a := s.founder()
	api := s.occupy(a.URL())
	s.want(s.supervisor(a.ServerArgs()...), 1, "another program listens on "+cluster.HostPort(a.URL()), "set another port")
	if _, err := os.Stat(string(a.Dir)); err == nil {
		t.Fatal("a busy port left a data directory")
	}
	s.must(api.Close())

	client := s.occupy(a.ClientURL())
	a.start().waitFailure(problem.PortInUse, cluster.HostPort(a.ClientURL()), "client-port")
	s.must(client.Close())
	a.waitVoter()

	b := s.joiner("b", a)
	peer := s.occupy(b.PeerURL())
	b.start().waitFailure(problem.PortInUse, cluster.HostPort(b.PeerURL()), "peer-port")
	a.waitListed("a")
	s.must(peer.Close())
	s.waitFormed(a, b)

	id := b.stop().record().MemberID
	peer = s.occupy(b.PeerURL())
	b.start().waitFailure(problem.PortInUse)
	s.must(peer.Close())
	s.waitFormed(a, b)
	b.wantSame(id)
}

func TestEtcdDirectoryMustBePlain(t *testing.T) {
	s := newSite(t)
	a := s.founder()
	s.must(os.Mkdir(string(a.Dir), 0o700))
	s.must(os.Symlink(t.TempDir(), a.Dir.Etcd()))
	s.want(s.supervisor(a.ServerArgs()...), 78, "not a link or a mount point")
}

func TestServerIsSelf(t *testing.T) {
	s := newSite(t)
	a := s.add("a")
	a.Args = []string{"--server", a.URL(), "--cluster-init"}
	a.start().waitFailure(problem.ReachedSelf, a.URL())
}

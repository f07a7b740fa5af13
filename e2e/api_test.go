package e2e

import (
	"bufio"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/devcluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

func quiet() *log.Logger { return log.New(io.Discard, "", 0) }

func TestInfoAndCredentials(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 0)[0]
	ca := s.read(a.Dir.TLS("ca.crt"))
	full := fmt.Sprintf("K10%x::server:%s", sha256.Sum256([]byte(ca)), secret)
	got := s.read(a.Dir.Token())
	if got != full+"\n" || a.get("/cacerts", nil).body != ca || a.get("/ping", nil).body != "pong" {
		t.Fatalf("the token file is %q, or /cacerts or /ping is wrong", got)
	}
	bearer := func(token string) func(*http.Request, *tls.Config) {
		return func(r *http.Request, c *tls.Config) {
			r.Header.Set("Authorization", "Bearer "+token)
			c.InsecureSkipVerify, c.RootCAs = false, x509.NewCertPool()
			c.RootCAs.AppendCertsFromPEM([]byte(ca))
		}
	}
	peer := tlsutil.PeerFiles(a.Dir)
	for name, c := range map[string]struct {
		with func(*http.Request, *tls.Config)
		code int
	}{
		"none": {nil, 401}, "secret": {basic(secret), 200}, "full token": {basic(full), 200},
		"bearer secret": {bearer(secret), 200}, "bearer full token": {bearer(full), 200},
		"wrong":        {basic("wrong"), 401},
		"empty":        {basic(""), 401},
		"another pin":  {basic("K10" + strings.Repeat("0", 64) + "::server:" + secret), 401},
		"another user": {func(r *http.Request, _ *tls.Config) { r.SetBasicAuth("node", secret) }, 401},
		"application":  {s.withCert(a.Dir.TLS("client.crt"), a.Dir.TLS("client.key")), 403},
		"member":       {s.withCert(peer.Cert, peer.Key), 200},
	} {
		resp := a.get("/db/info", c.with)
		if resp.code != c.code {
			t.Errorf("%s: got %+v, want %d", name, resp, c.code)
		}
		if c.code != 200 && (decode[api.Failure](s, resp.body).Kind != "Status" || strings.Contains(resp.body, s.ip)) {
			t.Errorf("%s: %s is not a Status, or gives an address away", name, resp.body)
		}
	}
	for _, path := range []string{"/v1/hello", "/v1/membership"} {
		if resp, _ := a.request(http.MethodPost, path, "{}", basic(secret)); resp.code != http.StatusForbidden {
			t.Errorf("the token alone opens %s: %+v", path, resp)
		}
	}
	failure := decode[api.Failure](s, a.get("/nothing", nil).body)
	if failure.Reason != problem.NotFound || failure.Code != 404 {
		t.Errorf("an unknown route: %+v", failure)
	}

	// k3s's client decodes the answer like this.
	members := decode[struct{ Members []*etcdserverpb.Member }](s, a.get("/db/info", basic(secret)).body).Members
	listed, err := a.etcd().MemberList(s.briefly())
	s.must(err)
	if len(members) != 1 || members[0].String() != listed.Members[0].String() {
		t.Fatalf("/db/info lists %v, and etcd %v", members, listed.Members)
	}
}

func TestFailureBodyWithEtcdFrozen(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 0)[0]
	a.signalChild(syscall.SIGSTOP)
	a.waitFailure(problem.EtcdFailed, "stopped answering")
	resp := a.get("/db/info", basic(secret))
	body := decode[map[string]any](s, resp.body)
	failure := decode[api.Failure](s, resp.body)
	_, listed := body["members"]
	if listed || resp.code != 503 || resp.header.Get("Retry-After") == "" || failure.Status != "Failure" ||
		failure.Node.Phase != cluster.PhaseVoter || failure.Problems[0].Since.IsZero() ||
		failure.LastKnown.ObservedAt.IsZero() || len(failure.LastKnown.Members) != 1 {
		t.Fatalf("%+v", resp)
	}
	ready, live := a.get("/readyz", nil), a.get("/livez", nil)
	if ready.code != 503 || live.code != 200 || strings.Contains(ready.body, s.ip) {
		t.Fatalf("%+v %+v", ready, live)
	}
	a.signalChild(syscall.SIGCONT)
	a.waitVoter()
}

func TestCommands(t *testing.T) {
	s := newSite(t)
	nodes := s.define(3)
	a := nodes[0]
	b := nodes[1]
	c := nodes[2]
	// Deeper than a unix socket's path may be, and awkward for a shell.
	a.Dir = datadir.Dir(filepath.Join(s.root, strings.Repeat("deep ", 30)+"it's"))
	s.want(a.cli("status"), 1, "not running")
	s.want(a.cli("token", "show"), 1, "has not joined")
	s.want(a.cli("wait", "--timeout", "100ms"), 1, "gave up", "not running")
	s.want(s.supervisor("version"), 0, "etcd 3.7.5")

	startAll(a, b)
	s.want(a.cli("wait", "--voters", "2"), 0, "2 of 2 voters")
	s.want(a.cli("status"), 0, "leader", "Failure tolerance: 0", "two voters tolerate no failure")
	s.want(a.cli("wait", "--safe-to-stop", "--timeout", "300ms"), 1, "1 of 2 voters would be live")
	c.start()
	s.want(a.cli("wait", "--safe-to-stop"), 0, "3 of 3 voters")
	s.waitFormed(a, b, c)
	info := decode[api.Info](s, s.want(a.cli("status", "--output", "json"), 0).stdout)
	s.want(b.cli("member", "list"), 0, info.Members[0].HexID.String(), info.Members[2].HexID.String())

	const printEnv = `eval "$("$0" env --data-dir "$1")" && ` +
		`printf '%s\n' "$ETCDCTL_CERT" "$ETCDCTL_KEY" "$ETCDCTL_CACERT" "$ETCDCTL_ENDPOINTS"`
	exported := s.want(s.execute(exec.Command("sh", "-c", printEnv, binary, string(a.Dir))), 0, a.ClientURL())
	v := strings.Split(exported.stdout, "\n")
	exportedFiles := tlsutil.Files{Cert: v[0], Key: v[1], CA: v[2]}
	_, err := s.etcdWith(exportedFiles, strings.Split(v[3], ",")...).Put(s.briefly(), "k", "v")
	s.must(err)

	c.Kill()
	s.want(a.cli("wait", "--safe-to-stop", "--timeout", "1ms"), 1)
	s.want(c.cli("status"), 1, "not running", "phase voter")
	if mode := must(os.Stat(string(a.Dir))).Mode().Perm(); mode != 0o700 {
		t.Errorf("the data directory has mode %o", mode)
	}
	if names := must(filepath.Glob(b.Dir.TLS("*"))); len(names) != 3 {
		t.Errorf("tls/ holds %v", names)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestFounderMakesAToken(t *testing.T) {
	s := newSite(t)
	a := s.founder()
	a.Env = nil
	a.start().waitVoter()
	b := s.joiner("b", a, "--token-file", a.Dir.Token()).start()
	s.waitFormed(a, b)
}

func TestTellsSystemd(t *testing.T) {
	s := newSite(t)
	socket := "@supervisor-test-" + s.ip
	conn, err := net.ListenPacket("unixgram", socket)
	s.must(err)
	defer conn.Close()
	s.must(conn.SetDeadline(time.Now().Add(patience)))
	hear := func(parts ...string) {
		t.Helper()
		for buf := make([]byte, 4096); ; {
			n, _, err := conn.ReadFrom(buf)
			s.must(err)
			if containsAll(string(buf[:n]), parts...) == nil {
				return
			}
		}
	}
	nodes := s.define(2)
	a, b := nodes[0], nodes[1].startWith("NOTIFY_SOCKET="+socket, "WATCHDOG_USEC=30000000")
	hear("READY=1")
	b.get("/ping", nil)
	hear("STATUS=discovering: ServerUnreachable", "connection refused")
	a.start()
	hear("STATUS=voter, one of 2")
	hear("WATCHDOG=1")
	b.Signal(syscall.SIGTERM)
	hear("STOPPING=1")
}

func TestDev(t *testing.T) {
	s := newSite(t)
	port := fmt.Sprint(21000 + os.Getpid()%1000*10)
	cmd := exec.Command(binary, "dev", "--port", port, "--data-dir", s.root)
	cmd.Env, cmd.Stderr = devcluster.Environ(), t.Output()
	stdout := must(cmd.StdoutPipe())
	s.must(cmd.Start())
	defer cmd.Process.Kill()
	var curl []string
	for lines := bufio.NewScanner(stdout); curl == nil && lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "curl ") {
			curl = strings.Fields(lines.Text())
		}
	}
	if len(curl) != 7 {
		t.Fatalf("the curl line is %q", curl)
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM([]byte(s.read(curl[3])))
	url := strings.Replace(curl[6], "https://", "https://"+curl[5]+"@", 1)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config}}
	resp := must(client.Get(url)) //nolint:bodyclose // The next line closes it.
	defer resp.Body.Close()
	info := decode[api.Info](s, string(must(io.ReadAll(resp.Body))))
	if len(info.Members) != 3 || info.FailureTolerance != 1 {
		t.Fatalf("%+v", info)
	}
	s.want(s.supervisor("dev", "--port", port), 1, "address already in use", "--port")
	s.must(cmd.Process.Signal(syscall.SIGINT))
	s.must(cmd.Wait())
	if left := must(os.ReadDir(s.root)); len(left) > 0 {
		t.Fatalf("dev left %v", left)
	}
}

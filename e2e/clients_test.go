package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

func (n *node) issue(name string, role tlsutil.Role, args ...string) tlsutil.Files {
	n.Helper()
	out := filepath.Join(n.root, "certs")
	n.want(n.cli(append([]string{"cert", "issue", name, "--role", string(role), "--out", out}, args...)...), 0)
	return tlsutil.Files{
		Cert: filepath.Join(out, name+".crt"),
		Key:  filepath.Join(out, name+".key"),
		CA:   filepath.Join(out, "ca.crt"),
	}
}

// opens reports whether a certificate gets an answer from one of etcd's ports.
func (n *node) opens(offset int, with func(*http.Request, *tls.Config)) bool {
	port := n.add("port")
	port.Port = n.Port + offset
	_, err := port.request(http.MethodGet, "/version", "", with)
	return err == nil
}

func TestRoles(t *testing.T) {
	s := newSite(t)
	nodes := s.form(2, 0, "--log-level", "error")
	a, b := nodes[0], nodes[1]
	for role, want := range map[tlsutil.Role]string{
		tlsutil.RoleClient:  "etcd true, raft false, read 403 403, administer 403, join 403",
		tlsutil.RoleMonitor: "etcd false, raft false, read 200 200, administer 403, join 403",
		tlsutil.RoleAdmin:   "etcd true, raft false, read 200 200, administer 404, join 403",
	} {
		files := a.issue("app-"+string(role), role)
		with := s.withCert(files.Cert, files.Key)
		got := fmt.Sprintf("etcd %v, raft %v, read %d %d, administer %d, join %d", b.opens(1, with), b.opens(2, with),
			b.get("/db/info", with).code, b.get("/metrics", with).code,
			must(b.request(http.MethodDelete, "/v1/members/nobody", "", with)).code,
			must(b.request(http.MethodPost, "/v1/membership", "{}", with)).code)
		if got != want {
			t.Errorf("%s: got %s, want %s", role, got, want)
		}
		if unknown := s.leaf(files).UnhandledCriticalExtensions; len(unknown) > 0 {
			t.Errorf("%s: rustls does not load a certificate with the critical extensions %v", role, unknown)
		}
		a.waitLog(`"audit":true`, `"action":"issue-certificate"`, `"actor":"local uid`,
			"app-"+string(role), `"outcome":"done"`)
	}
	if peer := tlsutil.PeerFiles(a.Dir); !b.opens(2, s.withCert(peer.Cert, peer.Key)) {
		t.Error("a member's certificate does not open the peer port")
	}
	for _, n := range nodes {
		if n.countLog(`"audit":true`, "become-voter") != 1 || n.countLog("supervisor started") != 0 {
			t.Error("at level error, the audit lines are missing or others are not")
		}
	}
	a.waitLog(`"action":"member-add"`, `"actor":"b"`, `"target":"b"`)

	certs := filepath.Join(s.root, "certs")
	again := []string{"cert", "issue", "app-client", "--role", "client", "--out", certs, "--output", "json"}
	key := s.read(filepath.Join(s.root, "certs", "app-client.key"))
	s.want(a.cli(again...), 0, `"changed": false`)
	s.want(s.execute(a.command([]string{testhook.EnvClock + "=6000h"}, again...)), 0, `"changed": true`)
	if s.read(filepath.Join(s.root, "certs", "app-client.key")) != key {
		t.Error("a renewal replaced the key")
	}
	s.want(a.cli("cert", "list"), 0, "app-admin", "app-monitor", "peer")
	s.want(a.cli("cert", "issue", "../x", "--role", "client", "--out", s.root), 2, "not a valid name")
	s.want(a.cli("cert", "issue", "x", "--role", "member", "--out", s.root), 2, "--role")
}

func TestMetrics(t *testing.T) {
	s := newSite(t)
	a, _, c := s.form3(0)
	scrape := func(parts ...string) {
		t.Helper()
		s.eventually("the metrics", func() error { return containsAll(a.get("/metrics", basic(secret)).body, parts...) })
	}
	scrape(`etcd_supervisor_phase{phase="voter"} 1`, "etcd_supervisor_failure_tolerance 1",
		"etcd_supervisor_etcd_restarts_total 0",
		`etcd_supervisor_certificate_expiry_timestamp_seconds{kind="node",name="peer"}`, "etcd_server_has_leader 1")
	a.signalChild(syscall.SIGKILL)
	c.stop()
	scrape(`etcd_supervisor_problems{reason="MemberUnreachable",severity="warning"} 1`,
		"etcd_supervisor_failure_tolerance 0", "etcd_supervisor_etcd_restarts_total 1")
	a.signalChild(syscall.SIGSTOP)
	scrape(`etcd_supervisor_problems{reason="EtcdFailed",severity="critical"} 1`, "etcd_supervisor_ready 0")
	if a.get("/metrics", nil).code != http.StatusUnauthorized {
		t.Fatal("the metrics need no credentials")
	}
}

func TestLearnerAmongEndpointsBreaksNoWatch(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 0)[0]
	learner := s.joiner("b", a).startWith(testhook.EnvFreeze + "=ask:promote:before#1")
	a.waitInfo("a serving learner", func(info api.Info) bool {
		return len(info.Members) == 2 && len(info.Members[0].ClientURLs)+len(info.Members[1].ClientURLs) == 2
	})
	must(a.etcd(learner.ClientURL()).Status(s.Context(), learner.ClientURL()))
	revision := must(a.etcd().Put(s.briefly(), "k", "v")).Header.GetRevision()
	client := a.etcd(learner.ClientURL(), a.ClientURL())
	// Each watcher opens its own stream, and streams go round the endpoints.
	for range 12 {
		watcher := clientv3.NewWatcher(client)
		if resp := <-watcher.Watch(s.Context(), "k", clientv3.WithRev(revision)); len(resp.Events) != 1 {
			t.Fatalf("the watch ended: %v", resp.Err())
		}
		_ = watcher.Close()
	}
}

func (n *node) enableAuth() {
	n.Helper()
	client := n.etcd()
	must(client.UserAddWithOptions(n.Context(), "root", "", &clientv3.UserAddOptions{NoPassword: true}))
	must(client.UserGrantRole(n.Context(), "root", "root"))
	must(client.AuthEnable(n.Context()))
}

func TestEverythingWorksAfterAuthEnable(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 200)[0]
	a.enableAuth()
	stranger := s.etcdWith(a.issue("stranger", tlsutil.RoleClient), a.ClientURL())
	if _, err := stranger.Get(s.briefly(), "k"); !strings.Contains(fmt.Sprint(err), "permission denied") {
		t.Fatalf("auth is not on: %v", err)
	}
	b, c := s.joiner("b", a).start(), s.joiner("c", a).start()
	s.waitFormed(a, b, c)
	s.waitRecords(a, 3)
	s.waitFormed(a, b, c.wipe().start())
	s.want(b.cli("member", "remove", "c", "--force", "--yes"), 0)
	c.waitFailure(problem.Removed)
	s.want(a.cli("leave", "--yes"), 0)
	b.stop().IP = freshIP()
	s.waitAddresses(b.start())
	wantKeys(200, b)
}

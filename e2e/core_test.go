package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

func TestCoreHiddenError(t *testing.T) {
	withStores(t, func(s *site, keys int) {
		nodes := s.form(2, keys)
		a, b := nodes[0], nodes[1].stop()
		c := s.joiner("c", a).start()

		cause := []string{
			"1 of 2 voters reachable, 2 needed",
			"b (" + cluster.HostPort(b.PeerURL()) + ")",
			"connect: connection refused",
		}
		a.waitFailure(problem.NoQuorum, cause...)
		failure := c.waitFailure(problem.NoQuorum, append(cause, a.URL())...)
		for _, n := range []*node{a, c} {
			n.waitLog(append(cause, "NoQuorum")...)
			resp := n.get("/db/info", basic(secret))
			if resp.code != http.StatusServiceUnavailable || containsAll(resp.body, cause...) != nil {
				s.Fatalf("over HTTPS: %+v", resp)
			}
		}
		if failure.Node.Phase != cluster.PhaseJoining || c.ChildPID() != 0 {
			s.Fatalf("c assumes that it was added: %+v", failure.Node)
		}

		b.start()
		s.waitFormed(a, b, c)
		wantKeys(keys, a, b, c)
		c.waitLog("cleared", "NoQuorum")
		if n := c.countLog(append(cause, `"reason":"NoQuorum"`)...); n != 1 {
			s.Fatalf("c logged the same problem %d times", n)
		}
	})
}

func TestCoreJoinerStartsFirst(t *testing.T) {
	s := newSite(t)
	nodes := s.define(2)
	a, c := nodes[0], nodes[1].start()
	c.waitFailure(problem.ServerUnreachable, a.URL(), "connection refused")
	c.waitLog("ServerUnreachable", a.URL())
	for path, code := range map[string]int{"/ping": 200, "/livez": 200, "/readyz": 503, "/cacerts": 503} {
		if resp := c.get(path, nil); resp.code != code {
			t.Errorf("%s: %+v, want %d", path, resp, code)
		}
	}
	if resp := c.get("/db/info", basic(secret)); !strings.Contains(resp.body, "ServerUnreachable") {
		t.Errorf("a stuck joiner cannot be asked why: %+v", resp)
	}
	a.start()
	s.waitFormed(a, c)
}

func TestCoreServerStillStarting(t *testing.T) {
	s := newSite(t)
	const slowly = testhook.EnvLoadDelay + "=1h"
	a := s.founder().startWith(slowly)
	b := s.joiner("b", a).start()
	b.waitFailure(problem.EtcdStarting, a.URL(), "founding")
	a.stop().start()
	s.waitFormed(a, b)

	b.stop()
	a.stop().startWith(slowly)
	c := s.joiner("c", a).start()
	c.waitFailure(problem.EtcdStarting, a.URL(), "etcd is starting")
	startAll(a.stop(), b)
	s.waitFormed(a, b, c)
}

func TestCoreFirstNodeDown(t *testing.T) {
	withStores(t, func(s *site, keys int) {
		a, b, c := s.form3(keys)
		stopAll(a, b, c)
		// A member needs no token either.
		b.Env, c.Env = nil, []string{"ETCD_SUPERVISOR_TOKEN_FILE=" + filepath.Join(s.root, "deleted")}

		failure := b.start().waitFailure(problem.NoQuorum, "1 of 3 voters",
			"a ("+cluster.HostPort(a.PeerURL()), "c ("+cluster.HostPort(c.PeerURL()))
		if got := namesOf(failure.LastKnown.Members); fmt.Sprint(got) != "[a b c]" {
			s.Fatalf("last known: %v", got)
		}
		s.want(b.cli("status"), 1, "NoQuorum", "this list is not confirmed")

		c.start()
		wantKeys(keys, b, c)
		if info := b.waitProblem(problem.MemberUnreachable, "a (", "connection refused"); info.FailureTolerance != 0 {
			s.Fatalf("failure tolerance %d", info.FailureTolerance)
		}
		a.start()
		s.waitFormed(a, b, c)
	})
}

func TestCoreInterruptedJoin(t *testing.T) {
	withStores(t, func(s *site, keys int) {
		members := s.form(1, keys)
		a := members[0]
		points := []string{"ask:admit:after#1", "start-etcd:before#1", "start-etcd:after#1", "ask:promote:before#1"}
		for i, point := range points {
			n := s.joiner(fmt.Sprint("j", i), a).startWith(testhook.EnvCrash + "=" + point)
			n.waitExit()
			id := n.record().MemberID
			members = append(members, n.start())
			s.waitFormed(members...)
			n.wantSame(id)
		}
		wantKeys(keys, members...)
	})
}

func TestCoreRemovedWhileDown(t *testing.T) {
	withStores(t, func(s *site, keys int) {
		a, b, c := s.form3(keys)
		id := c.stop().record().MemberID
		s.want(a.cli("member", "remove", "c", "--yes"), 0, "removed c")

		c.start().waitFailure(problem.Removed, "supervisor rejoin")
		c.stop()
		data := fingerprint(c.Dir.Etcd())
		c.start().waitFailure(problem.Removed)
		c.waitLog(`"reason":"Removed"`)
		if c.ChildPID() != 0 || fingerprint(c.Dir.Etcd()) != data {
			s.Fatal("a removed node runs etcd")
		}
		s.waitFormed(a, b)

		s.want(c.cli("rejoin"), 0, "voter again")
		s.waitFormed(a, b, c)
		c.wantNew(id, 1)
		wantKeys(keys, c)
		s.want(c.cli("rejoin", "--output", "json"), 0, `"changed": false`)
	})
}

func TestCoreGhostMember(t *testing.T) {
	withStores(t, func(s *site, keys int) {
		a, b, c := s.form3(keys)
		c.wipe()
		a.waitProblem(problem.MemberUnreachable, "c (")
		s.want(a.cli("member", "remove", "b", "--force", "--yes"), 1, "would cost quorum", "not answering: c")

		d := s.joiner("d", a).start().waitVoter()
		d.waitListed("a", "b", "c", "d")
		wantKeys(keys, d)
		s.want(a.cli("member", "remove", "d", "--yes"), 1, "answers", "--force")
		s.want(a.cli("member", "remove", "c"), 2, "--yes")
		s.want(a.cli("member", "remove", "nobody", "--yes"), 1, "never had")

		s.want(d.cli("member", "remove", "c", "--yes", "--output", "json"), 0, `"changed": true`)
		s.waitFormed(a, b, d)
		s.want(b.cli("member", "remove", "c", "--yes", "--output", "json"), 0, `"changed": false`)
	})
}

func TestCoreSingleDoor(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 0)[0]
	client, id := a.etcd(), uint64(a.record().MemberID)
	urls := []string{cluster.URL(s.ip, 29999)}
	_, add := client.MemberAdd(s.briefly(), urls)
	_, learner := client.MemberAddAsLearner(s.briefly(), urls)
	_, remove := client.MemberRemove(s.briefly(), id)
	_, update := client.MemberUpdate(s.briefly(), id, urls)
	_, promote := client.MemberPromote(s.briefly(), id)
	for err, command := range map[error]string{
		add:     "supervisor server",
		learner: "supervisor server",
		remove:  "supervisor member remove",
		update:  "supervisor server",
		promote: "supervisor status",
	} {
		s.must(containsAll(fmt.Sprint(err), command))
	}

	gateway := s.add("gateway")
	gateway.Port = a.Port + 1
	resp, err := gateway.request(http.MethodPost, "/v3/cluster/member/remove", fmt.Sprintf(`{"ID":"%d"}`, id),
		s.withCert(a.Dir.TLS("client.crt"), a.Dir.TLS("client.key")))
	s.must(err)
	s.must(containsAll(resp.body, "supervisor member remove"))
	if _, err := gateway.request(http.MethodGet, "/version", "", nil); err == nil {
		t.Fatal("the client port answers without a certificate")
	}
	a.waitListed("a")
}

func TestCoreAllAtOnce(t *testing.T) {
	t.Parallel()
	for _, count := range []int{3, 5} {
		t.Run(fmt.Sprint(count, " nodes"), func(t *testing.T) {
			s := newSite(t)
			nodes := allAtOnce(s, count)
			wantKeys(0, nodes...)
			stopAll(nodes...)
			for _, n := range nodes {
				if lines := n.countLog(); lines > 24 || n.countLog("etcd stopped") > 0 {
					t.Errorf("a healthy start of %s logs %d lines, or restarts etcd", n.Name, lines)
				}
			}
		})
	}
}

// allAtOnce forms a cluster from settings files, with the shortest of tokens.
func allAtOnce(s *site, count int) []*node {
	var nodes []*node
	for i := range count {
		n, settings := s.add(string(rune('a'+i))), "cluster-init: true\n"
		if i > 0 {
			settings = "server: " + nodes[0].URL() + "\n"
		}
		n.Env, n.Args = nil, []string{"--config", s.write(string(n.Dir)+".yaml", settings+"token: test\n")}
		nodes = append(nodes, n)
	}
	startAll(nodes...)
	s.waitFormed(nodes...)
	return nodes
}

package e2e

import (
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/httpapi"
)

func TestRequestLimits(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 0)[0]
	largeBody := strings.Repeat(" ", httpapi.MaxBody+1)
	resp := must(a.request(http.MethodPost, "/claim", largeBody, nil))
	if resp.code != 413 || !strings.Contains(resp.body, `"Status"`) {
		t.Errorf("a large body: %+v", resp)
	}
	large := func(r *http.Request, _ *tls.Config) { r.Header.Set("X", strings.Repeat("x", 2*httpapi.MaxHeaders)) }
	if resp := a.get("/ping", large); resp.code != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("large headers: %+v", resp)
	}
	const claimWithEscape = `{"clusterID":"1","from":"https://x\u001b[2J:1"}`
	if resp := must(a.request(http.MethodPost, "/claim", claimWithEscape, nil)); resp.code != http.StatusBadRequest {
		t.Errorf("a claim with an escape sequence: %+v", resp)
	}
	var stalled []*tls.Conn
	// Half of the headers, half of a body, and a whole request with none after it.
	for _, text := range []string{
		"GET /ping HTTP/1.1\r\n",
		"POST /claim HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{",
		"GET /ping HTTP/1.1\r\nHost: x\r\n\r\n",
	} {
		conn := must(tls.Dial("tcp", cluster.HostPort(a.URL()), &tls.Config{InsecureSkipVerify: true}))
		defer conn.Close()
		must(io.WriteString(conn, text))
		s.must(conn.SetDeadline(time.Now().Add(httpapi.IdleTimeout + patience)))
		stalled = append(stalled, conn)
	}
	for _, conn := range stalled {
		if _, err := io.ReadAll(conn); err != nil {
			t.Errorf("a stalled request is not dropped: %v", err)
		}
	}
}

func TestIdleConnectionsLockOutNobody(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 0)[0]
	var idle []*tls.Conn
	// After a request the server would keep each of them for a minute.
	for range httpapi.MaxConnections + 1 {
		conn := must(tls.Dial("tcp", cluster.HostPort(a.URL()), &tls.Config{InsecureSkipVerify: true}))
		defer conn.Close()
		must(io.WriteString(conn, "GET /ping HTTP/1.1\r\nHost: x\r\n\r\n"))
		idle = append(idle, conn)
	}
	s.must(idle[0].SetDeadline(time.Now().Add(httpapi.IdleTimeout / 4)))
	if _, err := io.ReadAll(idle[0]); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the oldest connection is still open")
	}
	s.waitFormed(a, s.joiner("b", a).start())
}

func TestWrongTokensLockOutNoMember(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(0)
	c.stop()
	// All the nodes call from the test's own address.
	guessing := make(chan struct{})
	defer func() { <-guessing }()
	done := make(chan struct{})
	defer close(done)
	go func() {
		defer close(guessing)
		for range 10000 {
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
				_, _ = a.request(http.MethodGet, "/db/info", "", basic("guess"))
			}
		}
	}()
	s.eventually("a 429", func() error {
		return containsAll(a.get("/db/info", basic("guess")).body, "TooManyRequests", "429")
	})
	s.waitFormed(a, b, c.start())
	s.want(c.cli("leave", "--yes"), 0)
}

func TestStrangersLearnNoNameOrAddress(t *testing.T) {
	s := newSite(t)
	a := s.founder()
	a.Name = "tell-tale"
	b := s.joiner("tell-tale-2", a)
	startAll(a, b)
	s.waitFormed(a, b)
	b.stop()
	a.waitLog(`"reason":"NoQuorum"`)
	for _, route := range []string{
		"GET /ping", "GET /cacerts", "GET /livez", "GET /readyz",
		"GET /db/info", "GET /metrics", "GET /v1/survey", "GET /v1/x", "PUT /ping",
		"POST /claim", "POST /v1/greet", "POST /v1/hello",
		"POST /v1/membership", "POST /v1/leave", "POST /v1/rejoin", "DELETE /v1/members/x",
	} {
		method, path, _ := strings.Cut(route, " ")
		resp := must(a.request(method, path, "{}", nil))
		leaks := strings.Contains(resp.body, "tell-tale") || strings.Contains(resp.body, s.ip)
		unprotected := strings.HasPrefix(path, "/v1") && resp.code != 401 && resp.code != 404
		if leaks || unprotected {
			t.Errorf("%s: %+v", route, resp)
		}
	}
}

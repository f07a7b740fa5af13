package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// session runs commands in this process, on a data directory of its own. No daemon
// runs there until a test calls answer.
type session struct {
	*testing.T
	dir        datadir.Dir
	configFile string
	// typed is what the operator types at the terminal. If it is nil, there is no terminal.
	typed io.Reader

	routes *http.ServeMux
	mu     sync.Mutex
	calls  []string
}

func newSession(t *testing.T) *session {
	s := &session{T: t, dir: datadir.Dir(t.TempDir()), configFile: filepath.Join(t.TempDir(), "config.yaml")}
	s.write(s.configFile, "")
	return s
}

func (s *session) write(path, text string) {
	s.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.Fatal(err)
	}
}

// handle has a fake daemon serve a route.
func (s *session) handle(pattern string, handler http.HandlerFunc) {
	s.Helper()
	if s.routes == nil {
		s.routes = http.NewServeMux()
		socket, err := datadir.Listen(s.Context(), s.dir.APISocket())
		if err != nil {
			s.Fatal(err)
		}
		server := &http.Server{Handler: s.routes}
		go func() { _ = server.Serve(socket) }()
		s.Cleanup(func() { _ = server.Close() })
	}
	s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.calls = append(s.calls, r.Method+" "+r.URL.RequestURI())
		s.mu.Unlock()
		handler(w, r)
	})
}

// answer has the fake daemon reply to a route with JSON. A failure gets its own status.
func (s *session) answer(pattern string, body any) {
	s.Helper()
	s.handle(pattern, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if failure, failed := body.(*api.Failure); failed {
			w.WriteHeader(failure.Code)
		}
		_ = json.NewEncoder(w).Encode(body)
	})
}

// called reports whether the daemon got a request, given as its method and URI.
func (s *session) called(request string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(s.calls, request)
}

// outcome is what a command did.
type outcome struct {
	*testing.T
	line           string
	code           int
	stdout, stderr string
}

func (s *session) run(args ...string) outcome { return s.runUntil(s.Context(), args...) }

func (s *session) runUntil(ctx context.Context, args ...string) outcome {
	c, printed := testConsole(s.T)
	c.in = s.typed
	c.canAsk = s.typed != nil
	a := &app{console: c}
	code := a.run(ctx, append([]string{"--data-dir", string(s.dir), "--config", s.configFile}, args...))
	stdout, stderr := printed()
	return outcome{T: s.T, line: strings.Join(args, " "), code: code, stdout: stdout, stderr: stderr}
}

// want checks the exit code, and that the output has each phrase.
func (o outcome) want(code int, phrases ...string) outcome {
	o.Helper()
	all := o.stdout + o.stderr
	if o.code != code {
		o.Errorf("`%s` exited with %d, want %d; it said\n%s", o.line, o.code, code, all)
	}
	for _, phrase := range phrases {
		if !strings.Contains(all, phrase) {
			o.Errorf("`%s` did not say %q, but\n%s", o.line, phrase, all)
		}
	}
	return o
}

// testConsole returns a console that is no terminal, and a function that reads what it got.
func testConsole(t *testing.T) (c *console, printed func() (stdout, stderr string)) {
	t.Helper()
	errOut, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errOut.Close() })
	out := new(strings.Builder)
	return &console{out: out, errOut: errOut}, func() (string, string) {
		text, _ := os.ReadFile(errOut.Name())
		return out.String(), string(text)
	}
}

// threeVoters is a healthy cluster, as its member b sees it.
func threeVoters() api.Info {
	info := api.Info{ClusterID: 0xc1, Leader: "a", FailureTolerance: 1, Node: api.NodeInfo{Name: "b", Phase: "voter"}}
	for _, name := range []string{"c", "a", "b"} {
		info.Members = append(info.Members, api.MemberInfo{
			Name: name, HexID: 0xabc, PeerURLs: []string{"https://" + name + ".example:2380"},
			Reachable: true, Lag: new(uint64), Version: "1.0.0",
		})
	}
	return info
}

func noQuorum() *api.Failure {
	p := problem.New(problem.NoQuorum, "only 1 of 3 voters answers").Hintf("start the others")
	return api.NewFailure(http.StatusServiceUnavailable, p)
}

package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/daemon"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/devcluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
)

const (
	secret = "a-secret-for-these-tests-only"
	// pinnedName is how the daemon reaches its data directory. People must never see it.
	pinnedName = "/proc/self/fd/"
	// patience is the timeout of every wait. It is long, because it only has to end a
	// test that hangs.
	patience = 60 * time.Second
)

var lastAddress atomic.Uint32

// freshIP returns a loopback address that no other test, in this process or one
// beside it, is using.
func freshIP() string {
	n := lastAddress.Add(1)
	return fmt.Sprintf("127.%d.%d.%d", 1+os.Getpid()%250, n/250, 1+n%250)
}

// site is the set of nodes of one test.
type site struct {
	*testing.T
	root  string
	ip    string
	nodes []*node
}

type node struct {
	*devcluster.Node
	*site
	logPath string
	// revives means that a crash is expected, and followed by a restart.
	revives atomic.Bool
	// started means that it has run before.
	started bool
}

func newSite(t *testing.T) *site {
	t.Parallel()
	return newSerialSite(t)
}

func newSerialSite(t *testing.T) *site {
	s := &site{T: t, root: t.TempDir(), ip: freshIP()}
	t.Cleanup(func() {
		for _, n := range s.nodes {
			n.Kill()
		}
		for _, n := range s.nodes {
			log := n.log()
			if strings.Contains(log, "DATA RACE") || strings.Contains(log, secret) || strings.Contains(log, "PRIVATE KEY") {
				t.Errorf("the log of %s shows a data race or a secret", n.Name)
			}
			if n.countLog(pinnedName) > 0 {
				t.Errorf("the log of %s names a file in a way that nobody can follow", n.Name)
			}
		}
		for _, n := range s.nodes {
			if log := n.log(); t.Failed() {
				t.Logf("log of %s (%s):\n%s", n.Name, n.URL(), log[max(0, len(log)-20000):])
			}
		}
	})
	return s
}

// add defines a node that has the token and the given settings, and does not
// start it.
func (s *site) add(name string, args ...string) *node {
	slot := fmt.Sprintf("%d-%s", len(s.nodes), name)
	n := &node{site: s, logPath: filepath.Join(s.root, slot+".log")}
	log, err := os.OpenFile(n.logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	s.must(err)
	s.Cleanup(func() { _ = log.Close() })
	n.Node = &devcluster.Node{
		Command: []string{binary}, Name: name, Dir: datadir.Dir(filepath.Join(s.root, slot)), Log: log,
		IP: s.ip, Port: 20000 + 10*len(s.nodes), Args: args, Env: []string{"ETCD_SUPERVISOR_TOKEN=" + secret},
	}
	s.nodes = append(s.nodes, n)
	return n
}

func (s *site) founder(args ...string) *node {
	return s.add("a", append([]string{"--cluster-init"}, args...)...)
}

func (s *site) joiner(name string, through *node, args ...string) *node {
	return s.add(name, append([]string{"--server", through.URL()}, args...)...)
}

// define makes nodes a, b, … of which a founds and the others join through it.
func (s *site) define(count int, args ...string) []*node {
	nodes := []*node{s.founder(args...)}
	for i := 1; i < count; i++ {
		nodes = append(nodes, s.joiner(string(rune('a'+i)), nodes[0], args...))
	}
	return nodes
}

// defineEqual makes nodes with the same initial-servers.
func (s *site) defineEqual(count int) []*node {
	var nodes []*node
	for i := range count {
		nodes = append(nodes, s.add(string(rune('a'+i))))
	}
	listEachOther(nodes)
	return nodes
}

func listEachOther(nodes []*node) {
	var urls []string
	for _, n := range nodes {
		urls = append(urls, n.URL())
	}
	for _, n := range nodes {
		if i := slices.Index(n.Args, "--initial-servers"); i >= 0 {
			n.Args = slices.Delete(slices.Clone(n.Args), i, i+2)
		}
		n.Args = append(slices.Clip(n.Args), "--initial-servers", strings.Join(urls, ","))
	}
}

// form brings up a cluster whose store holds so many keys before anyone joins.
func (s *site) form(count, keys int, args ...string) []*node {
	s.Helper()
	nodes := s.define(count, args...)
	if keys > 0 {
		nodes[0].start().waitVoter().fill(keys)
	}
	for _, n := range nodes {
		if !n.Running() {
			n.start()
		}
	}
	s.waitFormed(nodes...)
	return nodes
}

func (s *site) form3(keys int, args ...string) (a, b, c *node) {
	s.Helper()
	nodes := s.form(3, keys, args...)
	return nodes[0], nodes[1], nodes[2]
}

// withStores runs a test on an empty store, and on one that a joiner gets as a
// snapshot.
func withStores(t *testing.T, test func(s *site, keys int)) {
	t.Parallel()
	for _, keys := range []int{0, 3000} {
		t.Run(fmt.Sprint(keys, " keys"), func(t *testing.T) { test(newSite(t), keys) })
	}
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) eventually(what string, check func() error) {
	s.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(25 * time.Millisecond) {
		expected := slices.ContainsFunc(s.nodes, func(n *node) bool { return n.revives.Load() })
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) || errors.Is(err, devcluster.ErrExited) && !expected {
			s.Fatalf("waited in vain for %s: %v", what, err)
		}
	}
}

// waitFormed waits until these nodes, and no others, are the voters of one cluster.
func (s *site) waitFormed(nodes ...*node) {
	s.Helper()
	s.eventually("the cluster to form", func() error { return formed(s, nodes) })
}

func formed(s *site, nodes []*node) error {
	var plain []*devcluster.Node
	for _, n := range nodes {
		plain = append(plain, n.Node)
	}
	return devcluster.Formed(s.Context(), plain...)
}

func startAll(nodes ...*node) {
	for _, n := range nodes {
		n.start()
	}
}

func killAll(nodes ...*node) {
	for _, n := range nodes {
		n.Signal(syscall.SIGKILL)
	}
	for _, n := range nodes {
		n.Kill()
	}
}

func stopAll(nodes ...*node) {
	var stops sync.WaitGroup
	for _, n := range nodes {
		stops.Go(func() {
			if err := n.Stop(); err != nil {
				n.Error(err)
			}
		})
	}
	stops.Wait()
}

func (n *node) start() *node {
	n.Helper()
	// At a node's first start there is no earlier cluster to find, so founding-wait
	// is turned off. Later starts have the default. The released binary does not know
	// the setting.
	if !n.started && slices.Contains(n.Command, binary) {
		usual := n.Env
		defer func() { n.Env = usual }()
		n.Env = slices.Concat([]string{"ETCD_SUPERVISOR_FOUNDING_WAIT=0s"}, usual)
	}
	n.started = true
	n.must(n.Start())
	return n
}

// startWith starts the node with more variables, this once.
func (n *node) startWith(env ...string) *node {
	n.Helper()
	usual := n.Env
	defer func() { n.Env = usual }()
	n.Env = slices.Concat(usual, env)
	return n.start()
}

func (n *node) stop() *node {
	n.Helper()
	n.must(n.Stop())
	return n
}

func (n *node) waitExit() {
	n.Helper()
	select {
	case <-n.Exited():
	case <-time.After(patience):
		n.Fatalf("%s did not exit", n.Name)
	}
}

// wipe kills the node and empties its disk.
func (n *node) wipe() *node {
	n.Helper()
	n.Kill()
	n.eventually("the directory to go", func() error { return os.RemoveAll(string(n.Dir)) })
	return n
}

func (n *node) log() string {
	text, _ := os.ReadFile(n.logPath)
	return string(text)
}

// waitLog waits for one line that has all the parts.
func (n *node) waitLog(parts ...string) {
	n.Helper()
	n.eventually(fmt.Sprintf("%s to log %q", n.Name, parts), func() error {
		if n.countLog(parts...) == 0 {
			return errors.New("no such line")
		}
		return nil
	})
}

func (n *node) countLog(parts ...string) (count int) {
	for line := range strings.Lines(n.log()) {
		if containsAll(line, parts...) == nil {
			count++
		}
	}
	return count
}

func containsAll(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is not in %q", part, text)
		}
	}
	return nil
}

func (n *node) record() joinflow.StateFile {
	n.Helper()
	record, err := daemon.ReadStateFile(n.Dir)
	n.must(err)
	return record
}

func (n *node) setAside() (names []string) {
	entries, _ := os.ReadDir(n.Dir.SetAsideRoot())
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

// wantSame fails unless the node is still that member, on its own data.
func (n *node) wantSame(id cluster.ID) {
	n.Helper()
	if got := n.record().MemberID; got != id || len(n.setAside()) > 0 {
		n.Fatalf("%s is member %s and has set aside %v; want it to stay %s", n.Name, got, n.setAside(), id)
	}
}

// wantNew fails unless the node has another ID, and has kept so many old copies.
func (n *node) wantNew(old cluster.ID, copies int) {
	n.Helper()
	if got := n.record().MemberID; got == old || len(n.setAside()) != copies {
		n.Fatalf("%s is member %s and has set aside %v; want another ID than %s and %d copies",
			n.Name, got, n.setAside(), old, copies)
	}
}

func (n *node) signalChild(s syscall.Signal) (pid int) {
	n.Helper()
	pid = n.ChildPID()
	if pid == 0 {
		n.Fatalf("%s has no etcd process", n.Name)
	}
	n.must(syscall.Kill(pid, s))
	return pid
}

func (s *site) copyDir(from, to string) {
	s.Helper()
	if out, err := exec.Command("cp", "-a", "--sparse=always", from, to).CombinedOutput(); err != nil {
		s.Fatal(err, string(out))
	}
}

// fingerprint lists the files under a path, with their sizes and times.
func fingerprint(path string) string {
	var list strings.Builder
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			info, _ := entry.Info()
			fmt.Fprintln(&list, path, info.Size(), info.ModTime())
		}
		return nil
	})
	return list.String()
}

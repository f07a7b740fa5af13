package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

func TestWipedFounderRejoins(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(200)
	before := a.record()
	a.wipe().start()
	s.waitFormed(a, b, c)
	a.wantNew(before.MemberID, 0)
	wantKeys(200, a)

	// Without the token, the wiped node cannot join. It reports that the cluster exists,
	// and does not found another.
	a.wipe().Env = nil
	a.start().waitFailure(problem.ClusterExists, before.ClusterID.String(), "token")
	a.stop().startWith("ETCD_SUPERVISOR_TOKEN=wrong").waitFailure(problem.ClusterExists, "same token")

	// The other members keep it from founding even when they have no quorum.
	c.stop()
	a.stop().startWith("ETCD_SUPERVISOR_TOKEN="+secret).waitFailure(problem.NoQuorum, b.URL())
	s.waitFormed(a, b, c.start())
	if got := a.record().ClusterID; got != before.ClusterID {
		t.Fatalf("a is in cluster %s, want %s", got, before.ClusterID)
	}
}

func TestFullTokenNeverFounds(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 0)[0]
	token := s.read(a.Dir.Token())
	a.wipe().startWith("ETCD_SUPERVISOR_TOKEN="+token).waitFailure(problem.ClusterExists, "will not found")
}

func TestFounderWithItsDiskAfterEvictionAndRemoval(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(50, "--evict-voter-after", "1s")
	id := a.stop().record().MemberID
	// A cluster of three never evicts a voter, but a cluster of four does.
	d := s.joiner("d", b, "--evict-voter-after", "1s").start()
	s.waitFormed(b, c, d)
	s.waitFormed(a.start(), b, c, d)
	a.wantNew(id, 1)
	wantKeys(50, a)

	a.stop()
	s.waitFormed(b, c, d)
	// It is already evicted. Removing it now must keep it out all the same.
	s.want(b.cli("member", "remove", "a", "--yes", "--output", "json"), 0, `"changed": true`)
	a.start().waitFailure(problem.Removed)
	a.stop().start().waitFailure(problem.Removed)
	s.waitFormed(b, c, d)
}

func TestInitialServers(t *testing.T) {
	t.Parallel()
	for _, order := range [][]int{{2, 1, 0}, {0, 1, 2}, {3, 0, 4, 1, 2}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			s := newSite(t)
			nodes := s.defineEqual(len(order))
			last := nodes[order[len(order)-1]]
			for _, i := range order[:len(order)-1] {
				nodes[i].start().waitFailure(problem.WaitingForServers, last.URL()+": connection refused")
			}
			last.start()
			s.waitFormed(nodes...)
			before := nodes[0].fill(20).record()

			// The lowest URL is the one that would found.
			nodes[0].wipe().start()
			s.waitFormed(nodes...)
			wantKeys(20, nodes[0])
			if got := nodes[0].record().ClusterID; got != before.ClusterID {
				t.Fatalf("cluster %s, want %s", got, before.ClusterID)
			}
		})
	}
}

func TestInitialServersMustAgree(t *testing.T) {
	s := newSite(t)
	nodes := s.defineEqual(3)
	listEachOther(nodes[1:])
	nodes[1].Args = nodes[0].Args
	startAll(nodes...)
	nodes[0].waitFailure(problem.WaitingForServers, nodes[2].URL()+": its initial-servers differ")
	nodes[2].stop().Args = nodes[0].Args
	nodes[2].start()
	s.waitFormed(nodes...)
}

func TestTwoClustersMeet(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(30)
	stopAll(b, c)
	// With no member to call it, nothing can stop a wiped founder.
	a.wipe().start().waitVoter().fill(5)
	other := a.record()
	startAll(b, c)

	a.waitProblem(problem.ClusterMismatch, b.record().ClusterID.String(), "rejoin --force")
	b.waitProblem(problem.ClusterMismatch, a.URL())
	s.want(a.cli("status"), 1, "ClusterMismatch")
	wantKeys(5, a)
	wantKeys(30, b, c)
	a.wantSame(other.MemberID)

	s.want(a.cli("rejoin", "--force"), 2, "--yes")
	s.want(a.cli("rejoin", "--force", "--yes"), 0, "voter again")
	s.waitFormed(a, b, c)
	a.wantNew(other.MemberID, 1)
	wantKeys(30, a)
}

// balance passes each connection to the next node of the pool, dead or alive.
func (s *site) balance(nodes ...*node) (url string) {
	url = cluster.URL(s.ip, 29000)
	listener := s.occupy(url)
	var turn atomic.Int32
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer in.Close()
				out, err := net.Dial("tcp", cluster.HostPort(nodes[int(turn.Add(1))%len(nodes)].URL()))
				if err != nil {
					return
				}
				go func() {
					_, _ = io.Copy(out, in)
					_ = out.Close()
				}()
				_, _ = io.Copy(in, out)
			}()
		}
	}()
	return url
}

func TestJoinThroughLoadBalancer(t *testing.T) {
	s := newSite(t)
	a := s.founder()
	b := s.add("b")
	c := s.add("c")
	dead := s.add("dead")
	url := s.balance(b, dead, c, dead, a)
	b.Args, c.Args = []string{"--server", url}, []string{"--server", url}
	startAll(b, c, a)
	s.waitFormed(a, b, c)
	b.wipe().start()
	s.waitFormed(a, b, c)
	if slices.ContainsFunc(a.record().Members, func(m cluster.Member) bool { return m.SupervisorURL == url }) {
		t.Fatal("the balancer is taken for a member")
	}
}

func TestFoundingWaitsForACallerToSayWhoItIs(t *testing.T) {
	s := newSite(t)
	a := s.founder("--founding-wait", "3s").start()
	var conn *tls.Conn
	s.eventually("the API to listen", func() (err error) {
		conn, err = tls.Dial("tcp", cluster.HostPort(a.URL()), &tls.Config{InsecureSkipVerify: true})
		return err
	})
	defer conn.Close()
	a.waitFailure(problem.WaitingForServers, "a caller has not said yet who it is")
	claim := fmt.Sprintf(`{"clusterID":"abc","from":%q}`, cluster.URL(s.ip, 29999))
	must(fmt.Fprintf(conn, "POST /claim HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s", len(claim), claim))
	a.waitFailure(problem.ServerUnreachable, "29999")
}

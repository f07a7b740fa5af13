//go:build system

package e2e

import (
	"fmt"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// waitDelay waits until the wire to a running node carries packets, and fails if
// they come back sooner than they should.
func (l *lan) waitDelay(n *node, oneWay int) {
	l.Helper()
	l.eventually("the slow wire to work", func() error {
		began := time.Now()
		conn, err := net.DialTimeout("tcp", cluster.HostPort(n.URL()), 3*time.Second)
		if err != nil {
			return err
		}
		if took := time.Since(began); took < 2*time.Duration(oneWay)*time.Millisecond {
			l.Fatalf("a round trip to %s takes only %s", n.Name, took)
		}
		return conn.Close()
	})
}

// wantNoFounding wipes nodes and starts them together, until each is on its way
// back into the cluster or one has founded another.
func wantNoFounding(id cluster.ID, wiped ...*node) {
	s := wiped[0].site
	s.Helper()
	killAll(wiped...)
	for _, n := range wiped {
		n.wipe()
	}
	startAll(wiped...)
	for _, n := range wiped {
		s.eventually(n.Name+" to find a cluster", func() error {
			text, _ := os.ReadFile(n.Dir.State())
			return containsAll(string(text), `"clusterID"`)
		})
		if got := n.record().ClusterID; got != id {
			s.Fatalf("%s is in cluster %s, beside cluster %s", n.Name, got, id)
		}
	}
}

func TestSystemFarMembersStopAFounding(t *testing.T) {
	t.Parallel()
	for _, link := range []struct{ oneWay, loss int }{{50, 0}, {125, 3}} {
		name := fmt.Sprintf("%d ms each way, %d%% lost", link.oneWay, link.loss)
		t.Run("initial-servers, "+name, func(t *testing.T) {
			l := newSite(t).newLAN()
			first := l.equals(3)
			d, e := l.host("d", "--server", first[0].IP), l.host("e", "--server", first[0].IP)
			all := slices.Concat(first[:3], []*node{d, e})
			startAll(all...)
			l.waitFormed(all...)
			for _, far := range []*node{d, e} {
				l.slow(far, link.oneWay, link.loss)
				l.waitDelay(far, link.oneWay)
			}
			for range 3 {
				wantNoFounding(d.record().ClusterID, first...)
			}
		})
	}
}

// With a wait this short, only the hold for callers can stop the founding: a claim
// arrives four and a half round trips after the call that it follows.
func TestSystemAFarCallerHoldsAFounding(t *testing.T) {
	l := newSite(t).newLAN()
	a := l.host("a", "--cluster-init", "--founding-wait", "1500ms")
	b, c := l.host("b", "--server", a.IP), l.host("c", "--server", a.IP)
	startAll(a, b, c)
	l.waitFormed(a, b, c)
	l.slow(a, 200, 0)
	l.waitDelay(a, 200)
	for range 3 {
		wantNoFounding(b.record().ClusterID, a)
	}
}

// Nodes that could not reach each other may have been cut off from a cluster too. So
// the time for which they have been up does not count towards founding-wait.
func TestSystemFoundingWaitCountsFromAgreement(t *testing.T) {
	l := newSite(t).newLAN()
	first := l.equals(2)
	far := l.host("far", "--server", first[0].IP)
	all := slices.Concat(first[:2], []*node{far})
	startAll(all...)
	l.waitFormed(all...)
	id := far.record().ClusterID
	l.slow(far, 125, 0)
	l.waitDelay(far, 125)
	for _, n := range first {
		l.filter(n, "iifname eth0 meta l4proto tcp drop")
	}
	killAll(first...)
	for _, n := range first {
		n.wipe().start()
	}
	// This is logged only once founding-wait has passed.
	first[0].waitLog(`"reason":"WaitingForServers"`, "no answer in time")
	l.repair()
	for _, n := range first {
		n.waitFailure(problem.NoQuorum)
		if got := n.record().ClusterID; got != id {
			t.Fatalf("%s is in cluster %s, beside cluster %s", n.Name, got, id)
		}
	}
}

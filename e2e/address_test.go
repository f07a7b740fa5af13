package e2e

import (
	"net"
	"slices"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

// waitAddresses waits until the cluster lists every node where it now is.
func (s *site) waitAddresses(nodes ...*node) {
	s.Helper()
	s.waitFormed(nodes...)
	for _, n := range nodes {
		nodes[0].waitInfo(n.Name+" at "+n.PeerURL(), func(info api.Info) bool {
			return slices.ContainsFunc(info.Members, func(m api.MemberInfo) bool {
				return m.Name == n.Name && m.PeerURLs[0] == n.PeerURL() && m.SupervisorURL == n.URL() &&
					slices.Equal(m.ClientURLs, []string{n.ClientURL()})
			})
		})
	}
}

func TestOneMemberMoves(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(100)
	id := c.stop().record().MemberID
	a.waitVoter()
	c.IP = freshIP()
	s.waitAddresses(a, b, c.start())
	c.wantNew(id, 1)
	wantKeys(100, c)
}

func TestSoleMemberMoves(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 20)[0].stop()
	id := a.record().MemberID
	a.IP = freshIP()
	s.waitAddresses(a.start())
	a.wantSame(id)
	wantKeys(20, a)
}

func TestMostOrAllMembersMove(t *testing.T) {
	t.Parallel()
	for name, move := range map[string]func(a, b, c *node){
		"two of three": func(_, b, c *node) { b.IP, c.IP = freshIP(), freshIP() },
		"all, with initial-servers": func(a, b, c *node) {
			a.IP = freshIP()
			b.IP = freshIP()
			c.IP = freshIP()
			listEachOther([]*node{a, b, c})
		},
		"all, with server": func(a, b, c *node) {
			a.IP = freshIP()
			b.IP = freshIP()
			c.IP = freshIP()
			b.Args, c.Args = []string{"--server", a.URL()}, []string{"--server", a.URL()}
		},
		"each to another's address": func(a, b, c *node) {
			portOfA := a.Port
			a.Port = b.Port
			b.Port = c.Port
			c.Port = portOfA
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			a, b, c := s.form3(100)
			killAll(a, b, c)
			move(a, b, c)
			startAll(a, b, c)
			s.waitAddresses(a, b, c)
			wantKeys(100, a, b, c)
		})
	}
}

func TestMovedMemberWaitsForAMajority(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(0)
	stopAll(a, b, c)
	id := c.record().MemberID
	c.IP = freshIP()
	c.start().waitFailure(problem.NoQuorum, "has moved")
	if c.ChildPID() != 0 {
		t.Fatal("a disk that may be a copy runs etcd")
	}
	b.start()
	c.waitVoter().wantSame(id)
	s.waitAddresses(a.start(), b, c)
}

func TestClone(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"of a sole voter": 1, "of one of three": 3} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			nodes := s.form(size, 20)
			original := nodes[size-1].stop()
			id := original.record().MemberID
			clone := s.add(original.Name, original.Args...)
			clone.IP = freshIP()
			s.copyDir(string(original.Dir), string(clone.Dir))
			original.start()
			s.waitFormed(nodes...)

			clone.start().waitFailure(problem.Cloned, original.URL())
			data := fingerprint(clone.Dir.Etcd())
			// The copy must not become the member while the original reboots.
			original.stop()
			clone.waitLog(`"reason":"Cloned"`)
			original.start()
			s.waitAddresses(nodes...)
			original.wantSame(id)
			clone.waitFailure(problem.Cloned)
			if clone.ChildPID() != 0 || fingerprint(clone.Dir.Etcd()) != data {
				t.Fatal("the copy ran etcd")
			}

			s.want(clone.cli("rejoin", "--force", "--yes", "--no-wait"), 0)
			clone.waitFailure(problem.NameConflict)
			clone.stop().Name = "copy"
			s.waitFormed(append(nodes, clone.start())...)
			original.wantSame(id)
			wantKeys(20, clone)
		})
	}
}

func TestCloneBehindTheSameAdvertisedAddress(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(0, "--advertise-address", s.ip)
	clone := s.add("c", c.Args...)
	clone.IP, clone.Port = freshIP(), c.Port
	s.copyDir(string(c.stop().Dir), string(clone.Dir))
	s.waitFormed(a, b, c.start())
	clone.start().waitFailure(problem.Cloned)
	if clone.ChildPID() != 0 {
		t.Fatal("the copy runs etcd")
	}

	// With nobody else there, a new node-ip behind the same address is no move.
	clone.stop()
	id := c.stop().record().MemberID
	c.IP, c.Args = freshIP(), append(c.Args, "--bind-address", s.ip)
	s.waitFormed(a, b, c.start())
	c.wantSame(id)
}

func TestOriginalReturnsAfterItsCopyTookOver(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(0)
	moved := s.joiner("c", a)
	s.copyDir(string(c.stop().Dir), string(moved.Dir))
	a.waitVoter()
	s.waitAddresses(a, b, moved.start())
	id := c.record().MemberID
	c.start().waitFailure(problem.Cloned, moved.URL())
	c.wantSame(id)
	s.waitAddresses(a, b, moved)
}

func TestSilentMembersNameIsTakenOver(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(20, "--evict-voter-after", "3s")
	newcomer := s.joiner("c", a).start()
	newcomer.waitFailure(problem.NameConflict)
	c.wipe()
	s.waitAddresses(a, b, newcomer)
	wantKeys(20, newcomer)
}

func TestNameAndAddressAreRemembered(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 0)[0].stop()
	id := a.record().MemberID
	// Empty settings fall back on what is stored, not on the host's name.
	a.Args = []string{"--node-name", "", "--node-ip", ""}
	s.waitAddresses(a.start())
	a.stop().Args = []string{"--node-name", "renamed"}
	a.start().waitListed("renamed")
	a.wantSame(id)
}

func TestIPv6AndDNSNames(t *testing.T) {
	s := newSite(t)
	// These addresses are shared with other runs, so the ports are this run's own.
	base := 22000 + int(must(net.ResolveIPAddr("ip", s.ip)).IP.To4()[1])*10
	a := s.founder()
	b := s.add("b", "--advertise-address", "localhost")
	c := s.add("c")
	a.Port = base
	b.IP = "127.0.0.1"
	b.Port = base + 3
	if l, err := net.Listen("tcp", "[::1]:0"); err == nil {
		a.IP = "::1"
		s.must(l.Close())
	} else {
		t.Log("this machine has no IPv6 loopback; the system suite covers IPv6")
	}
	b.Args = append(b.Args, "--server", cluster.HostPort(a.URL()))
	c.Args = []string{"--server", cluster.URL("localhost", b.Port) + "/"}
	startAll(a, b, c)
	s.waitFormed(a, b, c)
	wantKeys(0, a, b, c)
	c.waitInfo("b's DNS name", func(info api.Info) bool {
		return slices.ContainsFunc(info.Members, func(m api.MemberInfo) bool {
			return m.PeerURLs[0] == cluster.URL("localhost", b.Port+2)
		})
	})
}

func TestAdmissionChecks(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 0)[0]
	b := s.joiner("b", a)
	for _, offset := range []string{"2m", "-2m", "-480h"} {
		b.startWith(testhook.EnvClock+"="+offset).waitFailure(problem.ClockSkew, a.URL(), "more than 30s")
		b.stop()
	}
	b.startWith(testhook.EnvEtcdVersion+"=3.6.5").waitFailure(problem.VersionSkew, "3.6.5", "3.7.5")
	// It has its certificates now, so it is the leader that must notice.
	b.stop().startWith(testhook.EnvClock+"=2m").waitFailure(problem.ClockSkew, "the clock of b is more than 30s ahead")
	b.stop().startWith(testhook.EnvClock+"=-3h").waitFailure(problem.ClockSkew, "not valid by the other's clock")

	nowhere := freshIP()
	b.stop().startWith("ETCD_SUPERVISOR_ADVERTISE_ADDRESS=" + nowhere)
	b.waitFailure(problem.PeerUnreachable, "a cannot reach b at "+nowhere, "connection refused")
	a.waitListed("a")
	s.waitFormed(a, b.stop().start())
}

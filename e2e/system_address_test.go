//go:build system

package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// lease gives a host another IPv4 address, as a DHCP client would.
func (l *lan) lease(n *node, ip string) {
	l.Helper()
	l.sh("ip -n %[1]s -4 addr flush dev eth0; ip -n %[1]s addr add %[2]s/24 dev eth0; "+
		"ip -n %[1]s route add default via %[3]s",
		l.hosts[n], ip, l.v4(1))
}

func TestSystemAddressChangesUnderARunningNode(t *testing.T) {
	l := newSite(t).newLAN()
	a := l.host("a", "--cluster-init")
	fixed, free := l.host("fixed", "--server", a.IP), l.host("free", "--server", a.IP, "--node-ip", "")
	startAll(a, fixed, free)
	l.waitAddresses(a, fixed, free)
	a.fill(20)

	id := fixed.record().MemberID
	l.lease(fixed, l.v4(98))
	fixed.waitFailure(problem.AddressLost, fixed.IP, "node-ip")
	l.want(fixed.cli("status"), 1, "AddressLost")
	l.lease(fixed, fixed.IP)
	l.waitAddresses(a, fixed, free)
	fixed.wantSame(id)

	l.sh("ip -n %s -4 addr flush dev eth0", l.hosts[free])
	free.waitFailure(problem.AddressLost, free.IP, "fix the network")
	free.IP = l.v4(99)
	l.lease(free, free.IP)
	l.waitAddresses(a, fixed, free)
	wantKeys(20, free)
}

func TestSystemOwnNameOnLoopback(t *testing.T) {
	l := newSite(t).newLAN()
	a := l.host("a", "--initial-servers", "a.test")
	hosts := l.write(filepath.Join(l.root, "hosts"), "127.0.1.1 a.test\n")
	// `ip netns exec` gives the node a mount namespace of its own.
	withOwnHosts := fmt.Sprintf(`mount --bind %s /etc/hosts && exec "$@"`, hosts)
	a.Command = append(a.Command[:4:4], "sh", "-c", withOwnHosts, "sh", binary)
	a.start().waitFailure(problem.WaitingForServers, "a.test:9345 leads to 127.0.1.1", "/etc/hosts")
	l.write(hosts, a.IP+" a.test\n")
	a.waitInfo("no problem", func(info api.Info) bool { return len(info.Problems) == 0 })
}

func TestSystemFloatingAddress(t *testing.T) {
	l := newSite(t).newLAN()
	floating := l.v4(99)
	a := l.host("a", "--cluster-init").start()
	b := l.host("b", "--server", a.IP, "--advertise-address", floating)
	l.sh("ip -n %s addr add %s/24 dev eth0", l.hosts[b], floating)
	b.start().waitFailure(problem.PeerUnreachable, "leads to "+floating, "bind-address: 0.0.0.0")
	b.stop()
	b.Args = append(b.Args, "--bind-address", "0.0.0.0")
	l.waitFormed(a, b.start())
}

func TestSystemAnotherInterfaceIsNotFollowed(t *testing.T) {
	l := newSite(t).newLAN()
	a := l.host("a", "--cluster-init")
	b, c := l.host("b", "--server", a.IP), l.host("c", "--server", a.IP, "--node-ip", "")
	startAll(a, b, c)
	l.waitAddresses(a, b, c)
	id := c.record().MemberID
	l.sh(`ip -n %[1]s link add mgmt0 type veth peer name mgmt1; `+
		`ip -n %[1]s link set mgmt1 up; ip -n %[1]s link set mgmt0 up
		ip -n %[1]s addr add 192.168.77.2/24 dev mgmt0; ip -n %[1]s route add default via 192.168.77.1 metric 900
		ip -n %[1]s -4 addr flush dev eth0`, l.hosts[c])
	c.waitFailure(problem.AddressLost, "fix eth0", "192.168.77.2 on mgmt0")

	// At a start the node uses the only address that is left. It moves back when its
	// usual address returns.
	c.stop().start().waitLog("supervisor started", "192.168.77.2")
	l.lease(c, c.IP)
	l.waitAddresses(a, b, c)
	c.wantSame(id)
}

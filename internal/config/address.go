package config

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Lost returns a problem if the machine has lost an address that the node had at its
// start. canMove means that a restart would bring the node up at a new address, and that
// the daemon may do that by itself.
func (s *Settings) Lost(ctx context.Context, network Network) (lost *problem.Problem, canMove bool) {
	for _, ip := range network.localIPs {
		if !isLocal(ctx, ip) {
			return s.explainLoss(ctx, network, ip)
		}
	}
	return nil, false
}

func (s *Settings) explainLoss(ctx context.Context, network Network, ip netip.Addr) (_ *problem.Problem, canMove bool) {
	lost := problem.New(problem.AddressLost, "this machine no longer has the node's address %s", ip)
	if ip == s.NodeIP || ip == s.BindAddress {
		return lost.Hintf("give the machine that address again, and the node carries on; " +
			"or change node-ip and bind-address, or leave them out, and restart"), false
	}
	// An IPv4 address can be gone for a moment while its DHCP lease is renewed. The node
	// must not move to the machine's IPv6 address then.
	next, err := defaultRouteAddress(ctx)
	if err != nil || next.Is4() != ip.Is4() {
		return lost.Hintf("fix the network; the node carries on once the machine has that address, " +
			"or another with a default route"), false
	}
	// The other members may be unable to reach another interface, such as one for management.
	if device := deviceOf(next); device != network.device {
		return lost.Hintf("fix %s, and the node carries on; or restart the service to move it to %s on %s",
			network.device, next, device), false
	}
	return lost.Hintf("the node moves to %s in a few seconds", next), true
}

// Regained reports whether the machine has the node's former address again, which it
// lacked at this start.
func (n Network) Regained(ctx context.Context) bool {
	return n.formerIP.IsValid() && isLocal(ctx, n.formerIP)
}

// unheardTimeout bounds the DNS look-up and the connection of Unheard together.
const unheardTimeout = 2 * time.Second

// Unheard finds out whether a supervisor URL means this node, but cannot reach it: the URL
// leads to an address of this machine on which the node does not listen, and nothing else
// answers there. If so, it returns that address.
func (n Network) Unheard(ctx context.Context, url string) (_ netip.Addr, found bool) {
	ctx, cancel := context.WithTimeout(ctx, unheardTimeout)
	defer cancel()
	target := cluster.HostPort(url)
	host, port, _ := net.SplitHostPort(target)

	listen, err := netip.ParseAddrPort(n.APIListen[0])
	if err != nil || listen.Addr().IsUnspecified() || port != strconv.Itoa(int(listen.Port())) {
		return netip.Addr{}, false
	}
	// All of 127.0.0.0/8 is this machine's, and several nodes may be spread over it on purpose.
	if literal, err := netip.ParseAddr(host); err == nil && literal.IsLoopback() {
		return netip.Addr{}, false
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil || len(ips) == 0 {
		return netip.Addr{}, false
	}
	for _, ip := range ips {
		if ip.Unmap() == listen.Addr() || !isLocal(ctx, ip.Unmap()) {
			return netip.Addr{}, false
		}
	}
	// A proxy or a NAT rule on this machine may pass the call on, so only a refusal is proof.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err == nil {
		_ = conn.Close()
	}
	return ips[0].Unmap(), errors.Is(err, syscall.ECONNREFUSED)
}

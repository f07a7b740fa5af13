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

// Lost says which of the node's addresses the machine had at the start and no
// longer has. follows means that a new start would run at another one.
func (s *Settings) Lost(ctx context.Context, n Network) (_ *problem.Problem, follows bool) {
	for _, ip := range n.own {
		if isLocal(ctx, ip) {
			continue
		}
		lost := problem.New(problem.AddressLost, "this machine no longer has the node's address %s", ip)
		if ip == s.NodeIP || ip == s.BindAddress {
			return lost.Hintf("give the machine that address again, and the node carries on; " +
				"or change node-ip and bind-address, or leave them out, and restart"), false
		}
		// While an IPv4 lease is renewed, the IPv6 address must not take its place.
		next, err := defaultRouteAddress(ctx)
		if err != nil || next.Is4() != ip.Is4() {
			return lost.Hintf("fix the network; the node carries on once the machine has that address, or another with a default route"), false
		}
		// Another interface, such as one for management, is not where the members are.
		if device := deviceOf(next); device != n.device {
			return lost.Hintf("fix %s, and the node carries on; or restart the service to move it to %s on %s", n.device, next, device), false
		}
		return lost.Hintf("the node moves to %s in a few seconds", next), true
	}
	return nil, false
}

// Regained reports whether the address that this start had to leave is back.
func (n Network) Regained(ctx context.Context) bool {
	return n.left.IsValid() && isLocal(ctx, n.left)
}

// Unheard returns the address of this machine that a supervisor URL leads to, if the
// node does not listen there and nothing else answers for it.
func (n Network) Unheard(ctx context.Context, url string) (_ netip.Addr, found bool) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	listen, err := netip.ParseAddrPort(n.APIListen[0])
	host, port, _ := net.SplitHostPort(cluster.HostPort(url))
	if err != nil || listen.Addr().IsUnspecified() || port != strconv.Itoa(int(listen.Port())) {
		return netip.Addr{}, false
	}
	// All of 127.0.0.0/8 is this machine's, and nodes may be spread over it on purpose.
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
	// A proxy or a NAT rule on this machine may pass the call on.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", cluster.HostPort(url))
	if err == nil {
		_ = conn.Close()
	}
	return ips[0].Unmap(), errors.Is(err, syscall.ECONNREFUSED)
}

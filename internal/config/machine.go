package config

import (
	"context"
	"net"
	"net/netip"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// isLocal reports whether this machine has an address, by trying to listen on it.
func isLocal(ctx context.Context, ip netip.Addr) bool {
	conn, err := new(net.ListenConfig).ListenPacket(ctx, "udp", netip.AddrPortFrom(ip, 0).String())
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}

// onlyLocal returns the addresses that this machine has, without any wildcard.
func onlyLocal(ctx context.Context, ips ...netip.Addr) []netip.Addr {
	var local []netip.Addr
	for _, ip := range ips {
		if !ip.IsUnspecified() && isLocal(ctx, ip) {
			local = append(local, ip)
		}
	}
	return local
}

// deviceOf returns the name of the network interface that has an address, or "".
func deviceOf(ip netip.Addr) string {
	devices, _ := net.Interfaces()
	for _, device := range devices {
		addresses, _ := device.Addrs()
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			if err == nil && prefix.Addr() == ip {
				return device.Name
			}
		}
	}
	return ""
}

// defaultRouteAddress asks the kernel which source address it would use on the default
// route, for IPv4 and else for IPv6. Connecting a UDP socket sends nothing.
func defaultRouteAddress(ctx context.Context) (netip.Addr, error) {
	// These are reserved for documentation, so only a default route covers them.
	for _, destination := range []string{"203.0.113.1:9", "[2001:db8::1]:9"} {
		conn, err := new(net.Dialer).DialContext(ctx, "udp", destination)
		if err != nil {
			continue
		}
		source, err := netip.ParseAddrPort(conn.LocalAddr().String())
		_ = conn.Close()
		if err == nil && !source.Addr().IsLinkLocalUnicast() {
			return source.Addr().Unmap(), nil
		}
	}
	return netip.Addr{}, problem.New(problem.AddressLost,
		"cannot tell this node's address, as the machine has no default route; set node-ip")
}

package config

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Network is where a node listens and how it is reached.
type Network struct {
	NodeIP netip.Addr
	cluster.Endpoints
	// APIListen, ClientListen and PeerListen are host:port.
	APIListen, ClientListen []string
	PeerListen              string
	// Hosts are the names for the node's certificates.
	Hosts []string
	// own are those of node-ip and bind-address that the machine has. Behind NAT,
	// node-ip need not be one.
	own []netip.Addr
	// device is the interface that has NodeIP, if any has.
	device string
	// left is the address of the last start, if this one had to take another.
	left netip.Addr
}

// Network settles the addresses. stored is the node's address at its last
// start, which it keeps for as long as the machine has it.
func (s *Settings) Network(ctx context.Context, name string, stored netip.Addr) (Network, error) {
	ip := s.NodeIP
	if !ip.IsValid() && s.BindAddress.IsValid() && !s.BindAddress.IsUnspecified() {
		ip = s.BindAddress
	}
	if !ip.IsValid() && stored.IsValid() && isLocal(ctx, stored) {
		ip = stored
	}
	var left netip.Addr
	if !ip.IsValid() {
		left = stored
		var err error
		if ip, err = defaultRouteAddress(ctx); err != nil {
			return Network{}, err
		}
	}
	bind, advertised := cmp.Or(s.BindAddress, ip), cmp.Or(s.AdvertiseAddress, ip.String())
	listen := func(port int) []string {
		addresses := []string{net.JoinHostPort(bind.String(), strconv.Itoa(port))}
		if !bind.IsLoopback() && !bind.IsUnspecified() {
			addresses = append(addresses, net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
		}
		return addresses
	}
	hosts := append([]string{advertised, ip.String(), "127.0.0.1", "::1", "localhost"}, s.TLSSANs...)
	for _, optional := range []string{bind.String(), name} {
		if host, err := parseHost(optional); err == nil {
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	own := slices.DeleteFunc([]netip.Addr{bind, ip}, func(a netip.Addr) bool { return a.IsUnspecified() || !isLocal(ctx, a) })
	return Network{
		own: own, device: deviceOf(ip), left: left, NodeIP: ip, Hosts: slices.Compact(hosts),
		APIListen: listen(s.Port), ClientListen: listen(s.ClientPort), PeerListen: listen(s.PeerPort)[0],
		Endpoints: cluster.Endpoints{
			SupervisorURL: cluster.URL(advertised, s.Port),
			PeerURL:       cluster.URL(advertised, s.PeerPort),
			ClientURL:     cluster.URL(advertised, s.ClientPort),
		},
	}, nil
}

// Elsewhere reports whether the daemon would not start at its stored address.
func (s *Settings) Elsewhere(ctx context.Context, stored netip.Addr) bool {
	return stored.IsValid() && (s.NodeIP.IsValid() && s.NodeIP != stored || !s.BindAddress.IsValid() && !isLocal(ctx, stored))
}

func isLocal(ctx context.Context, ip netip.Addr) bool {
	conn, err := new(net.ListenConfig).ListenPacket(ctx, "udp", netip.AddrPortFrom(ip, 0).String())
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// deviceOf returns the name of the interface that has an address, or nothing.
func deviceOf(ip netip.Addr) string {
	devices, _ := net.Interfaces()
	for _, device := range devices {
		addresses, _ := device.Addrs()
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr() == ip {
				return device.Name
			}
		}
	}
	return ""
}

// defaultRouteAddress asks the kernel which source it would use for addresses
// that only a default route covers. Connecting a UDP socket sends nothing.
func defaultRouteAddress(ctx context.Context) (netip.Addr, error) {
	for _, nowhere := range []string{"203.0.113.1:9", "[2001:db8::1]:9"} {
		conn, err := new(net.Dialer).DialContext(ctx, "udp", nowhere)
		if err != nil {
			continue
		}
		local, err := netip.ParseAddrPort(conn.LocalAddr().String())
		_ = conn.Close()
		if err == nil && !local.Addr().IsLinkLocalUnicast() {
			return local.Addr().Unmap(), nil
		}
	}
	return netip.Addr{}, problem.New(problem.AddressLost, "cannot tell this node's address, as the machine has no default route; set node-ip")
}

package etcdproc

import (
	"context"
	"errors"
	"net"
	"syscall"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// CheckPorts reports why etcd could not listen, if it could not.
func (m *Manager) CheckPorts(ctx context.Context) *cluster.Problem {
	for i, address := range append([]string{m.cfg.Spec.PeerListen}, m.cfg.Spec.ClientListen...) {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err == nil {
			_ = l.Close()
			continue
		}
		setting := "client-port"
		if i == 0 {
			setting = "peer-port"
		}
		return ListenProblem(address, setting, err)
	}
	return nil
}

// ListenProblem explains a failure to listen on the port of the named setting.
func ListenProblem(address, setting string, err error) *cluster.Problem {
	if errors.Is(err, syscall.EADDRINUSE) {
		return cluster.Problemf(cluster.PortInUse, "another program listens on %s", address).Because(err.Error()).
			Hintf("stop it (`ss -ltnp` shows which), or set another %s", setting)
	}
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		return cluster.Problemf(cluster.AddressLost, "cannot listen on %s, as this machine does not have that address", address).Because(err.Error()).
			Hintf("correct node-ip or bind-address. For an address that is passed on to this machine, such as a cloud's floating IP, " +
				"set `bind-address: 0.0.0.0`")
	}
	return cluster.Problemf(cluster.EtcdFailed, "cannot listen on %s", address).Because(err.Error()).
		Hintf("%s must be one that the daemon may use", setting)
}

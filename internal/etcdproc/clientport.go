package etcdproc

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

const (
	// clientTimeout keeps /db/info within its two seconds.
	clientTimeout = 1500 * time.Millisecond
	// complaintLasts is how long a line of etcd's log may explain a refused client.
	complaintLasts = 30 * time.Second
	// reservedDescriptors is how many descriptors etcd keeps from its clients (reservedInternalFDNum in
	// embed/etcd.go). Once they have all the others, it stops accepting and logs nothing.
	reservedDescriptors = 150
)

// NoteClientsRefused records whether the client port turns a valid client away.
// Status shows it until the next call, or until this child ends.
func (m *Manager) NoteClientsRefused(refused bool) {
	m.editStatus(func(etcd *cluster.EtcdStatus) {
		etcd.RefusesClients = refused && m.current != nil
	})
}

// TryClientPort connects as a new client would, and says why that failed, if it did.
func (m *Manager) TryClientPort(ctx context.Context, keys *tlsutil.Keyring) *problem.Problem {
	address := m.cfg.Spec.ClientListen[0]
	config, err := keys.ProbeConfig(m.allowedHosts)
	if err == nil {
		err = checkHealth(ctx, address, config)
	}
	if err == nil {
		return nil
	}
	cause := status.Convert(err).Message()
	if reason := m.whyClientsAreRefused(); reason != "" {
		cause = reason + "; " + cause
	}
	return problem.New(problem.ClientsRefused,
		"etcd has quorum, but a client with a valid certificate cannot get in at %s", address).
		Because(cause).
		Hintf("fix the cause. `supervisor config check` checks the files named in etcd-arg, such as client-crl-file. " +
			"If etcd is out of descriptors, `ss -tn` shows who holds the connections; " +
			"close them, or raise LimitNOFILE and restart")
}

// checkHealth makes one gRPC call on a connection of its own. The health service
// needs no user, so it answers with etcd's auth on too.
func checkHealth(ctx context.Context, address string, config *tls.Config) error {
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	withTLS := grpc.WithTransportCredentials(credentials.NewTLS(config))
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithNoProxy(), withTLS)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_, err = grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	return err
}

// whyClientsAreRefused says why etcd may be turning clients away. It is empty if
// nothing is known.
func (m *Manager) whyClientsAreRefused() string {
	m.mu.Lock()
	proc := m.current
	m.mu.Unlock()
	if proc == nil {
		return ""
	}
	if shortage := descriptorShortage(proc.pid()); shortage != "" {
		return shortage
	}
	latest := m.relay.clientRefusal.Load()
	if latest == nil || time.Since(latest.at) > complaintLasts {
		return ""
	}
	return latest.text
}

// descriptorShortage is empty unless /proc shows that etcd has no descriptor for
// another client.
func descriptorShortage(pid int) string {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return ""
	}
	limits, err := proc.Limits()
	if err != nil {
		return ""
	}
	open, err := proc.FileDescriptorTargets()
	if err != nil {
		return ""
	}
	return describeShortage(open, limits.OpenFiles)
}

// describeShortage takes what each open descriptor leads to, as /proc names it.
func describeShortage(open []string, limit uint64) string {
	var sockets uint64
	for _, target := range open {
		if strings.HasPrefix(target, "socket:") {
			sockets++
		}
	}
	switch {
	case uint64(len(open)) >= limit:
		return fmt.Sprintf("etcd has used all of its %d file descriptors", limit)
	case sockets+reservedDescriptors >= limit:
		return fmt.Sprintf("etcd has used all of its %d file descriptors, apart from %d that it keeps from clients",
			limit, reservedDescriptors)
	}
	return ""
}

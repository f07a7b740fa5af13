package daemon

import (
	"context"
	"net"
	"os"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/httpapi"
)

// RunOffline stands in for a daemon that is not running, for as long as use does. It
// serves recoveries on the socket for commands and does nothing else: it starts no
// etcd and writes nothing unasked. It opens the API's port only if told to listen.
func RunOffline(ctx context.Context, s *config.Settings, version string, log zerolog.Logger, listen bool, use func() error) error {
	// A daemon that waits for its disk holds no lock, and may know more than the system.
	if failure := apiclient.AskStandby(ctx, s.DataDir); failure != nil {
		return failure
	}
	n, err := open(ctx, options{settings: s, version: version, log: log, board: health.NewTracker(log, s.FoundingWait), offline: true})
	if err != nil {
		return err
	}
	defer n.lock.Release()
	if listen {
		stopListening := n.hearClaims(ctx)
		defer stopListening()
	}
	socketPath := n.settings.DataDir.APISocket()
	socket, err := datadir.Listen(ctx, socketPath)
	if err != nil {
		return err
	}
	// The loop outlives an interrupt, to finish the swap that it may have begun.
	flow, stop := context.WithCancel(context.WithoutCancel(ctx))
	server := httpapi.NewServer(n.services(), log)
	var running sync.WaitGroup
	running.Go(func() { _ = server.Serve(socket) })
	running.Go(func() { n.runFlow(flow) })
	defer func() {
		_ = server.Close()
		n.recoveries.Close()
		stop()
		running.Wait()
		_ = os.Remove(socketPath)
	}()
	return use()
}

// hearClaims opens the API's port to the members of a cluster that lists this address.
// The command may lack the daemon's flags, so a port that it cannot open does not stop it.
func (n *node) hearClaims(ctx context.Context) (stop func()) {
	var listeners []net.Listener
	network, err := n.settings.Network(ctx, n.flow.Self().Name, n.network.NodeIP)
	if err == nil {
		listeners, err = listenTLS(ctx, network.APIListen, n.keys, n.connections)
	}
	if err != nil {
		n.log.Warn().Err(err).Msg("cannot listen for a cluster that lists this node's address")
		return func() {}
	}
	n.listeningSince = time.Now()
	server := httpapi.NewClaimServer(n.peers, n.log)
	var serving sync.WaitGroup
	for _, l := range listeners {
		serving.Go(func() { _ = server.Serve(l) })
	}
	return func() {
		_ = server.Close()
		serving.Wait()
	}
}

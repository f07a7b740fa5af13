package daemon

import (
	"context"
	"os"
	"sync"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/httpapi"
)

// Visit stands in for a daemon that is not running, for as long as use does. It
// serves recoveries on the socket for commands and does nothing else: it opens no
// port, starts no etcd and writes nothing unasked.
func Visit(ctx context.Context, s *config.Settings, version string, log zerolog.Logger, use func() error) error {
	// A daemon that waits for its disk holds no lock, and may know more than the system.
	if failure := httpapi.AskStandby(ctx, s.DataDir); failure != nil {
		return failure
	}
	n, err := open(ctx, options{settings: s, version: version, log: log, board: health.NewBoard(log, s.FoundingWait), offline: true})
	if err != nil {
		return err
	}
	defer n.lock.Release()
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
		n.recoveries.close()
		stop()
		running.Wait()
		_ = os.Remove(socketPath)
	}()
	return use()
}

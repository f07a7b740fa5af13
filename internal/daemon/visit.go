package daemon

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/httpapi"
)

// Visit stands in for a daemon that is not running, for as long as use does. It
// serves recoveries on the socket for commands and does nothing else: it opens no
// port, starts no etcd and writes nothing unasked.
func Visit(ctx context.Context, s *config.Settings, version string, log zerolog.Logger, use func() error) error {
	if _, err := os.Stat(string(s.DataDir)); errors.Is(err, fs.ErrNotExist) {
		defer func() { _ = os.Remove(string(s.DataDir)) }() // Only if it is still empty.
	}
	n, unlock, err := open(ctx, s, version, log, true)
	if err != nil {
		return err
	}
	defer unlock()
	socket, err := datadir.Listen(ctx, s.DataDir.APISocket())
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
		_ = os.Remove(s.DataDir.APISocket())
	}()
	return use()
}

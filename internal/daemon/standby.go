package daemon

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/httpapi"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// standby answers the API while the process has no node, and says why. It writes
// nothing to any disk.
type standby struct {
	self    wire.LocalNode
	board   *health.Tracker
	problem atomic.Pointer[problem.Problem]

	server    *http.Server
	listeners []net.Listener
	serving   sync.WaitGroup
}

// openStandby listens where the previous node did or, without one, where the
// settings say. It fails only for a process that has never had a node.
func openStandby(ctx context.Context, o options, previous *node) (*standby, error) {
	s := &standby{board: o.board}
	s.self.Name, s.self.Phase = configuredName(o.settings), cluster.PhaseStarting
	s.self.Versions = Versions(o.version)
	s.problem.Store(problem.New(problem.DataDirUnavailable, "the node has not started"))

	var keys *tlsutil.Keyring
	var err error
	if previous == nil {
		keys, s.listeners, err = listenWithoutData(ctx, o)
		if err != nil {
			return nil, err
		}
	} else {
		// With the node's own certificate, monitoring goes on trusting this port.
		s.self.Name, keys = previous.flow.Self().Name, previous.keys
		// A port that cannot be had may be the very problem. The log still tells it.
		s.listeners, _ = listenTLS(ctx, previous.network.APIListen, keys, httpapi.NewConnections())
	}
	if socket, err := httpapi.ListenForStatus(ctx, o.settings.DataDir); err == nil {
		s.listeners = append(s.listeners, socket)
	}

	s.server = httpapi.NewStandbyServer(s, keys, o.log)
	for _, l := range s.listeners {
		s.serving.Go(func() { _ = s.server.Serve(l) })
	}
	return s, nil
}

// listenWithoutData opens the API with nothing but the settings' token.
func listenWithoutData(ctx context.Context, o options) (*tlsutil.Keyring, []net.Listener, error) {
	network, err := o.settings.Network(ctx, "", netip.Addr{})
	if err != nil {
		return nil, nil, err
	}
	keys, err := tlsutil.OpenKeyring(tlsutil.KeyringConfig{Dir: os.DevNull, Token: o.settings.Token, Log: o.log})
	if err != nil {
		return nil, nil, err
	}
	listeners, err := listenTLS(ctx, network.APIListen, keys, httpapi.NewConnections())
	return keys, listeners, err
}

func (s *standby) close() {
	_ = s.server.Close()
	closeAll(s.listeners)
	s.serving.Wait()
}

// report makes a problem the one that the API and the log tell.
func (s *standby) report(trouble *problem.Problem) health.Facts {
	s.problem.Store(trouble)
	facts := s.facts()
	s.board.Update(facts, health.Problems(facts), clock.Now())
	return facts
}

func (s *standby) facts() health.Facts {
	return health.Facts{Self: s.self, Machine: s.problem.Load()}
}

// Live implements [httpapi.Reporter].
func (s *standby) Live() bool { return true }

// Ready implements [httpapi.Reporter].
func (s *standby) Ready(context.Context) bool { return false }

// Info implements [httpapi.Reporter].
func (s *standby) Info(context.Context, bool) (*api.Info, *api.Failure) {
	facts := s.facts()
	return health.Document(facts, s.board.Stamp(health.Problems(facts), clock.Now()))
}

// Metrics implements [httpapi.Reporter].
func (s *standby) Metrics(_ context.Context, w io.Writer) error {
	return health.WriteMetrics(w, s.facts(), health.Figures{})
}

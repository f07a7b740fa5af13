package machine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// checkURLsEvery paces the look-ups of the names by which this node is called.
const checkURLsEvery = 10 * time.Second

// Watcher compares the machine with what one node was built on.
type Watcher struct {
	Settings *config.Settings
	Network  config.Network
	Lock     *datadir.Lock
	Self     func() wire.LocalNode
	// NextSecond returns a channel that closes within a second.
	NextSecond func() <-chan struct{}

	fault       atomic.Pointer[problem.Problem]
	misdirected atomic.Pointer[problem.Problem]
}

// Problem is what is wrong with the data directory or the address, if anything.
func (w *Watcher) Problem() *problem.Problem { return w.fault.Load() }

// Misdirected is the problem of a URL that is meant for this node and misses it, if any.
func (w *Watcher) Misdirected() *problem.Problem { return w.misdirected.Load() }

// AwaitChange returns true when the node must be built again, and false when ctx ends.
func (w *Watcher) AwaitChange(ctx context.Context) bool {
	stayedAt := time.Now()
	for {
		select {
		case <-w.NextSecond():
		case <-ctx.Done():
			return false
		}
		if replaced := w.Lock.Check(); replaced != nil {
			w.fault.Store(replaced)
			return true
		}
		// Until the cluster has taken note of a move, going back costs nothing.
		if w.Self().AddressChanged && w.Network.Regained(ctx) {
			return true
		}
		lost, canMove := w.Settings.Lost(ctx, w.Network)
		w.fault.Store(lost)

		var move bool
		stayedAt, move = decideMove(stayedAt, time.Now(), canMove)
		if move {
			return true
		}
	}
}

// WatchURLs keeps [Watcher.Misdirected] current until ctx ends.
func (w *Watcher) WatchURLs(ctx context.Context) {
	for {
		w.misdirected.Store(w.findMisdirected(ctx))
		select {
		case <-time.After(checkURLsEvery):
		case <-ctx.Done():
			return
		}
	}
}

// findMisdirected looks for a URL that leads to this machine, but not to where the node
// listens.
//
// A name that leads to loopback here may resolve correctly on the other machines. So such a
// name matters only before a founding, for which a node must find itself in initial-servers.
func (w *Watcher) findMisdirected(ctx context.Context) *problem.Problem {
	listensAt := w.Network.APIListen[0]
	if w.Self().ClusterID == 0 {
		for _, url := range w.Settings.InitialServers {
			if ip, unheard := w.Network.Unheard(ctx, url); unheard {
				return health.Misdirected(url, ip, listensAt)
			}
		}
	}
	ownURL := w.Network.SupervisorURL
	if ip, unheard := w.Network.Unheard(ctx, ownURL); unheard && !ip.IsLoopback() {
		return health.Misdirected(ownURL, ip, listensAt)
	}
	return nil
}

package daemon

import (
	"context"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

const (
	// followAfter is how long an address must be gone before the node takes another.
	// A network that is being restarted usually brings the same one back, and a move
	// costs the node its member ID.
	followAfter = 3 * time.Second
	// checkURLsEvery paces the look-ups of the names by which this node is called.
	checkURLsEvery = 10 * time.Second
)

// watchMachine returns when the node must be built again, or ctx ends.
//
// No write depends on how soon it notices another data directory: all go through
// the lock, to the directory that the node started on.
func (n *node) watchMachine(ctx context.Context) {
	staying := time.Now()
	for {
		select {
		case <-n.pulses.Receive():
		case <-ctx.Done():
			return
		}
		if trouble := n.lock.Check(); trouble != nil {
			n.machine.Store(trouble)
			break
		}
		// Until the cluster has taken note of a move, going back costs nothing.
		if n.flow.Self().AddressChanged && n.network.Regained(ctx) {
			break
		}
		trouble, follows := n.settings.Lost(ctx, n.network)
		n.machine.Store(trouble)
		if !follows {
			staying = time.Now()
		}
		if time.Since(staying) > followAfter {
			break
		}
	}
	facts := n.facts()
	n.board.Update(facts, health.Problems(facts), clock.Now())
}

// watchURLs keeps looking for a URL that is meant for this node and misses it.
func (n *node) watchURLs(ctx context.Context) {
	for {
		n.misdirected.Store(n.findMisdirected(ctx))
		select {
		case <-time.After(checkURLsEvery):
		case <-ctx.Done():
			return
		}
	}
}

func (n *node) findMisdirected(ctx context.Context) *problem.Problem {
	// Others may resolve a name rightly that leads to loopback here. So that matters
	// only to a founding, for which a node must find itself in initial-servers.
	if n.flow.Self().ClusterID == 0 {
		for _, url := range n.settings.InitialServers {
			if ip, unheard := n.network.Unheard(ctx, url); unheard {
				return health.Misdirected(url, ip, n.network.APIListen[0])
			}
		}
	}
	if ip, unheard := n.network.Unheard(ctx, n.network.SupervisorURL); unheard && !ip.IsLoopback() {
		return health.Misdirected(n.network.SupervisorURL, ip, n.network.APIListen[0])
	}
	return nil
}

// Package upkeep does the chores that keep a node fit while it runs.
package upkeep

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// Certificates renews the node's certificates and derives damaged files again.
// It needs no quorum and no restart: every member holds the CA keys, and etcd
// reads its certificate at each handshake.
type Certificates struct {
	Keys     *tlsutil.Keyring
	Lifetime time.Duration
	problem  atomic.Pointer[cluster.Problem]
}

// Run works until ctx ends.
func (c *Certificates) Run(ctx context.Context) {
	// Renewal falls due with a third of the lifetime left.
	tick := time.NewTicker(min(c.Lifetime/20, 10*time.Second))
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		var problem *cluster.Problem
		if err := c.Keys.Refresh(); err != nil {
			problem = datadir.Explain("write this node's certificates", err)
		}
		c.problem.Store(problem)
	}
}

// Problems returns why the latest round failed, if it did.
func (c *Certificates) Problems() []cluster.Problem {
	if p := c.problem.Load(); p != nil {
		return []cluster.Problem{*p}
	}
	return nil
}

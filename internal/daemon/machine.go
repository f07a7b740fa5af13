package daemon

import (
	"context"

	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

// watchMachine returns when the node must be built again, or ctx ends.
//
// No write depends on how soon it notices another data directory: all go through
// the lock, to the directory that the node started on.
func (n *node) watchMachine(ctx context.Context) {
	for {
		select {
		case <-n.pulses.Receive():
		case <-ctx.Done():
			return
		}
		if problem := n.lock.Check(); problem != nil {
			n.machine.Store(problem)
			facts := n.facts()
			n.board.Update(facts, health.Problems(facts), testhook.Now())
			return
		}
	}
}

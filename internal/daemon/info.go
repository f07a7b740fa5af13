package daemon

import (
	"context"
	"sync"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const (
	// answerWithin keeps /db/info inside its two seconds.
	answerWithin = 1800 * time.Millisecond
	// slowRead is when a read is so likely to fail that the search for the cause
	// begins beside it. That leaves a call to a silent member its whole second.
	slowRead = 600 * time.Millisecond
	// glance is all that a read gets while quorum is known to be lost. The child
	// keeps trying by itself.
	glance = 20 * time.Millisecond
)

// Ready reports whether the node is a voter with quorum that lets clients in.
func (n *node) Ready(ctx context.Context) bool {
	n.clients.check(ctx, checkAskedAfter)
	facts := health.Facts{Self: n.flow.Self(), Etcd: n.etcd.Status(), Machine: n.machine.Load(), ClientPort: n.clients.problem()}
	return facts.Serving()
}

// Info builds /db/info from a quorum read that begins now.
func (n *node) Info(ctx context.Context, survey bool) (*api.Info, *api.Failure) {
	var fresh []wire.ProbeResult
	if survey {
		fresh = n.survey(ctx)
	}
	var facts health.Facts
	if n.flow.Self().Phase == cluster.PhaseVoter {
		facts = n.confirmedFacts(ctx)
	} else {
		facts = n.facts()
	}
	facts.Peers.Probes = append(fresh, facts.Peers.Probes...)
	return health.Document(facts, n.board.Stamp(health.Problems(facts), clock.Now()))
}

// confirmedFacts returns a voter's facts after a read and a try of its client port.
// If the read fails and nothing known explains that, the members are called again:
// what the prober knows may be from before one of them stopped.
func (n *node) confirmedFacts(ctx context.Context) health.Facts {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	look := sync.OnceValue(func() []wire.ProbeResult {
		self := n.flow.Self()
		return n.peers.Look(ctx, self.Members.Voters().Without(self.MemberID))
	})
	defer time.AfterFunc(slowRead, func() { look() }).Stop()

	readCtx := ctx
	var portCheck sync.WaitGroup
	if n.etcd.Status().Quorum {
		portCheck.Go(func() { n.clients.check(ctx, checkAskedAfter) })
	} else {
		var stop context.CancelFunc
		readCtx, stop = context.WithTimeout(ctx, glance)
		defer stop()
	}
	view, err := n.etcd.View(readCtx, 0)
	if err == nil {
		portCheck.Wait()
		n.clients.check(ctx, checkAskedAfter) // Quorum may have returned just now.
		return n.facts().Confirmed(view)
	}
	facts := n.facts().ReadFailed(err)
	if facts.LossUnexplained() {
		facts.Peers.Probes = append(look(), facts.Peers.Probes...)
	}
	return facts
}

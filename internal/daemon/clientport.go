package daemon

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const (
	// checkIdleAfter is how old the last check of the client port may be while
	// nobody asks, and checkAskedAfter when somebody does. Anyone may ask /readyz,
	// so the second also bounds what strangers can make a node do.
	checkIdleAfter  = 5 * time.Second
	checkAskedAfter = 250 * time.Millisecond
)

// clientPort finds out whether a new client gets in. Raft says nothing of that: etcd
// can have quorum, and no descriptor left or a revocation list that it cannot read.
type clientPort struct {
	etcd *etcdproc.Manager
	keys *tlsutil.Keyring
	self func() wire.LocalNode

	// turn is held during a check, and guards checked.
	turn    sync.Mutex
	checked time.Time
	refusal atomic.Pointer[problem.Problem]
}

// check tries the port, unless that was done within maxAge.
func (c *clientPort) check(ctx context.Context, maxAge time.Duration) {
	c.turn.Lock()
	defer c.turn.Unlock()
	status := c.etcd.Status()
	if !status.Ready {
		c.checked = time.Time{} // The next etcd is checked at once.
		return
	}
	// A learner turns clients away by design, and must not be marked for it.
	if own, listed := status.Members.Find(c.self().MemberID); !listed || own.Learner {
		c.checked = time.Time{}
		c.etcd.NoteClientsRefused(false)
		return
	}
	if status.RefusesClients {
		maxAge = checkAskedAfter
	}
	if time.Since(c.checked) < maxAge {
		return
	}
	refusal := c.etcd.TryClientPort(ctx, c.keys)
	if ctx.Err() != nil {
		return
	}
	c.checked = time.Now()
	c.refusal.Store(refusal)
	c.etcd.NoteClientsRefused(refusal != nil)
}

// problem is why the present etcd turns clients away, if it does.
func (c *clientPort) problem() *problem.Problem {
	if !c.etcd.Status().RefusesClients {
		return nil
	}
	return c.refusal.Load()
}

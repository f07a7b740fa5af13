package health

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const (
	// idleCheckAge is how old the last try of the client port may be while nobody asks.
	idleCheckAge = 5 * time.Second
	// askedCheckAge is how old it may be when somebody asks. Anyone may ask /readyz, so this
	// also bounds the work that strangers can cause.
	askedCheckAge = 250 * time.Millisecond
)

// ClientPortEtcd is what a ClientPortChecker needs of this node's etcd.
type ClientPortEtcd interface {
	Status() cluster.EtcdStatus
	// TryClientPort connects as a new client would, and says why that failed, if it did.
	TryClientPort(context.Context, *tlsutil.Keyring) *problem.Problem
	// NoteClientsRefused sets RefusesClients in the status, until this etcd ends.
	NoteClientsRefused(bool)
}

// ClientPortChecker finds out whether a new client gets in. Raft says nothing of that: etcd
// can have quorum while it has no descriptor left, or cannot read its revocation list.
type ClientPortChecker struct {
	Etcd ClientPortEtcd
	Keys *tlsutil.Keyring
	Self func() wire.LocalNode

	// checking is held during a check, and guards triedAt.
	checking sync.Mutex
	// triedAt is zero if the next check must try the port.
	triedAt time.Time
	refusal atomic.Pointer[problem.Problem]
}

// CheckIfDue is the periodic check. It may be called as often as is convenient.
func (c *ClientPortChecker) CheckIfDue(ctx context.Context) { c.check(ctx, idleCheckAge) }

// CheckForAnswer makes [ClientPortChecker.Problem] current enough to answer a question.
func (c *ClientPortChecker) CheckForAnswer(ctx context.Context) { c.check(ctx, askedCheckAge) }

// Problem is why the present etcd turns clients away, if it does.
func (c *ClientPortChecker) Problem() *problem.Problem {
	if !c.Etcd.Status().RefusesClients {
		return nil
	}
	return c.refusal.Load()
}

// check tries the port, unless that was done within maxAge.
func (c *ClientPortChecker) check(ctx context.Context, maxAge time.Duration) {
	c.checking.Lock()
	defer c.checking.Unlock()

	status := c.Etcd.Status()
	if !status.Ready {
		c.triedAt = time.Time{}
		return
	}
	// A learner turns clients away by design, which is no problem to report.
	own, listed := status.Members.Find(c.Self().MemberID)
	if !listed || own.Learner {
		c.triedAt = time.Time{}
		c.Etcd.NoteClientsRefused(false)
		return
	}
	// The end of a refusal should show soon, even if nobody asks.
	if status.RefusesClients {
		maxAge = askedCheckAge
	}
	if time.Since(c.triedAt) < maxAge {
		return
	}

	refusal := c.Etcd.TryClientPort(ctx, c.Keys)
	if ctx.Err() != nil {
		return // A try that the caller cut short says nothing of the port.
	}
	c.triedAt = time.Now()
	c.refusal.Store(refusal)
	c.Etcd.NoteClientsRefused(refusal != nil)
}

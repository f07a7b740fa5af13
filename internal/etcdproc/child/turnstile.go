package child

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// pauseLimit ends a pause whose change of leader does not come.
	pauseLimit = 500 * time.Millisecond
	drainLimit = 100 * time.Millisecond
)

// requestGate holds clients' requests back for a moment. While it hands over, a
// leader drops every proposal, and those from other members silently: their
// clients would wait seven seconds for an error.
type requestGate struct {
	closed atomic.Pointer[chan struct{}]
	inside atomic.Int64
}

func (t *requestGate) enter(ctx context.Context) error {
	for {
		t.inside.Add(1)
		closed := t.closed.Load()
		if closed == nil {
			return nil
		}
		t.leave()
		select {
		case <-*closed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (t *requestGate) leave() { t.inside.Add(-1) }

// close holds new requests until this or a later close's open is called.
func (t *requestGate) close() (open func()) {
	closed := make(chan struct{})
	t.closed.Store(&closed)
	return func() {
		t.closed.CompareAndSwap(&closed, nil)
		close(closed)
	}
}

// drain waits briefly for the requests that are inside.
func (t *requestGate) drain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, drainLimit)
	defer cancel()
	for t.inside.Load() > 0 {
		if !sleep(ctx, time.Millisecond) {
			return
		}
	}
}

func (m *member) pause(ctx context.Context, _ None) (None, error) {
	leader, open := m.server.Lead(), m.gate.close()
	go func() {
		defer open()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pauseLimit)
		defer cancel()
		for now := leader; now == leader || now == 0; now = m.server.Lead() {
			if !sleep(ctx, time.Millisecond) {
				return
			}
		}
	}()
	m.gate.drain(ctx)
	return None{}, nil
}

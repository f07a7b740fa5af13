package joinflow

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// idleEvery is the longest that the loop sleeps without an event.
const idleEvery = time.Second

// Run steps until ctx ends. nextEvent returns a channel that closes at the next
// change of anything that a step observes; turned is called after every step.
func (r *Runner) Run(ctx context.Context, nextEvent func() <-chan struct{}, turned func()) {
	// The gentle growth keeps the delay near a seventh of the time already waited.
	pause := backoff.NewExponentialBackOff(backoff.WithInitialInterval(15*time.Millisecond), backoff.WithMultiplier(1.15),
		backoff.WithRandomizationFactor(0.2), backoff.WithMaxInterval(2*time.Second), backoff.WithMaxElapsedTime(0))
	for ctx.Err() == nil {
		event := nextEvent()
		d := r.Step(ctx)
		turned()
		if d.Event != "" {
			pause.Reset()
		}
		wait := idleEvery
		switch d.Act {
		case ActRetry:
			if wait = pause.NextBackOff(); d.Failed {
				event = nil // The failed act has fired events of its own, and none mends a disk.
			}
		case ActIdle:
			if d.Problem == nil && d.Within == 0 {
				pause.Reset()
			}
		default:
			continue
		}
		if d.Within > 0 {
			wait = min(wait, d.Within)
		}
		select {
		case <-event:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

type pendingCommand struct {
	Command
	verdict chan Verdict
}

// Submit hands a command to the loop. The verdict arrives on the channel, unless
// withdraw is called first. An intent that was recorded is pursued either way.
func (r *Runner) Submit(c Command) (verdict <-chan Verdict, withdraw func()) {
	p := &pendingCommand{Command: c, verdict: make(chan Verdict, 1)}
	r.mu.Lock()
	if r.pending == nil {
		r.pending = p
	} else {
		p.verdict <- Verdict{Refusal: problem.New(problem.BadRequest, "another command is in progress on this node")}
	}
	r.mu.Unlock()
	r.cfg.Changed()
	return p.verdict, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.pending == p {
			r.pending = nil
		}
	}
}

// Hold stops etcd, which is so once the verdict is no refusal, and keeps its data
// as it is until release is called. Nothing is recorded, so a crash ends the hold.
func (r *Runner) Hold() (verdict <-chan Verdict, release func()) {
	r.held.Store(true)
	verdict, withdraw := r.Submit(Command{Intent: intentHold})
	return verdict, func() {
		withdraw()
		r.held.Store(r.cfg.Held)
		r.cfg.Changed()
	}
}

func (r *Runner) command() *Command {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pending == nil {
		return nil
	}
	return &r.pending.Command
}

// conclude delivers a verdict, if the command that it is for still waits.
func (r *Runner) conclude(c *Command, v Verdict) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pending != nil && c == &r.pending.Command {
		r.pending.verdict <- v
		r.pending = nil
	}
}

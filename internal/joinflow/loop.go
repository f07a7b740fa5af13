package joinflow

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// idleEvery is the longest that an idle loop sleeps without an event.
const idleEvery = time.Second

// Run steps until ctx ends. nextEvent returns a channel that closes at the next change of
// anything that a step observes. stepped is called after every step.
func (r *Runner) Run(ctx context.Context, nextEvent func() <-chan struct{}, stepped func()) {
	retries := newBackoff()
	for ctx.Err() == nil {
		// The channel is taken before the step, so that no change during it is missed.
		event := nextEvent()
		d := r.Step(ctx)
		stepped()

		allIsWell := d.Act == ActIdle && d.Problem == nil && d.Within == 0
		if d.Event != "" || allIsWell {
			retries.Reset()
		}
		if d.Act != ActIdle && d.Act != ActRetry {
			continue
		}
		wait := idleEvery
		if d.Act == ActRetry {
			wait = retries.NextBackOff()
		}
		if d.Within > 0 {
			wait = min(wait, d.Within)
		}
		if d.Failed {
			event = nil // The failed act has fired events of its own, and none of them fixes a disk.
		}
		select {
		case <-event:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// newBackoff grows gently, which keeps the delay near a seventh of the time already waited.
func newBackoff() *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(15*time.Millisecond),
		backoff.WithMultiplier(1.15),
		backoff.WithRandomizationFactor(0.2),
		backoff.WithMaxInterval(2*time.Second),
		backoff.WithMaxElapsedTime(0),
	)
}

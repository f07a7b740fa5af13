package health

import (
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Retry paces a job that is tried until it succeeds, and remembers why it has not succeeded yet.
// The zero value is a job that has not failed. It is not safe for concurrent use.
type Retry struct {
	// Problem is the latest failure, or nil after a success.
	Problem *problem.Problem
	// Failures counts the failures in a row.
	Failures int

	pausedUntil time.Time
	pauses      *backoff.ExponentialBackOff
}

// Paused reports whether the job has failed too recently to be tried again.
func (r *Retry) Paused() bool {
	return time.Now().Before(r.pausedUntil)
}

// Note takes the outcome of one try, which is nil for a success. A failure starts a pause. The
// pauses begin at about a second and grow to about longestPause.
func (r *Retry) Note(longestPause time.Duration, failure *problem.Problem) {
	if failure == nil {
		*r = Retry{}
		return
	}
	if r.pauses == nil {
		r.pauses = backoff.NewExponentialBackOff(
			backoff.WithInitialInterval(time.Second),
			backoff.WithMaxInterval(longestPause),
			backoff.WithMaxElapsedTime(0), // It never gives up.
		)
	}
	r.Problem = failure
	r.Failures++
	r.pausedUntil = time.Now().Add(r.pauses.NextBackOff())
}

// Try runs the job and notes its outcome, unless the job is paused.
func (r *Retry) Try(longestPause time.Duration, job func() *problem.Problem) {
	if r.Paused() {
		return
	}
	failure := job()
	r.Note(longestPause, failure)
}

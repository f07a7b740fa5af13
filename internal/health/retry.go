package health

import (
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Retry paces a job that is tried until it succeeds, and keeps why it has not.
// The zero value is a job that has not failed.
type Retry struct {
	// Problem is the latest of Failures in a row.
	Problem  *problem.Problem
	Failures int

	next  time.Time
	pause *backoff.ExponentialBackOff
}

// Try does the job, unless it has failed too lately. The pauses grow to about limit.
func (r *Retry) Try(limit time.Duration, job func() *problem.Problem) {
	if time.Now().Before(r.next) {
		return
	}
	p := job()
	if p == nil {
		*r = Retry{}
		return
	}
	if r.pause == nil {
		r.pause = backoff.NewExponentialBackOff(backoff.WithInitialInterval(time.Second), backoff.WithMaxInterval(limit), backoff.WithMaxElapsedTime(0))
	}
	r.Problem, r.Failures, r.next = p, r.Failures+1, time.Now().Add(r.pause.NextBackOff())
}

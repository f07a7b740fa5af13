package httpapi

import (
	"sync"
	"time"
)

// overtakeAfter is how long requests wait for a slow read before they begin their own, so that none takes much longer
// than one read.
const overtakeAfter = 10 * time.Millisecond

// sharedRead lets concurrent callers share one result, but only of a read that began after they arrived. So it is no
// cache: a caller sees every change that was made before its call.
type sharedRead[T any] struct {
	mu sync.Mutex
	// latest is the read that began last.
	latest *read[T]
	// next is the read that has not begun yet, and that new callers can therefore still join.
	next *read[T]
}

type read[T any] struct {
	done   chan struct{}
	result T
}

func (s *sharedRead[T]) do(work func() T) T {
	s.mu.Lock()
	if joined := s.next; joined != nil {
		s.mu.Unlock()
		<-joined.done
		return joined.result
	}
	own := &read[T]{done: make(chan struct{})}
	earlier := s.latest
	s.next = own
	s.mu.Unlock()
	defer close(own.done)

	// Callers that arrive during this wait join this read.
	if earlier != nil {
		select {
		case <-earlier.done:
		case <-time.After(overtakeAfter):
		}
	}
	s.mu.Lock()
	s.latest = own
	s.next = nil
	s.mu.Unlock()
	own.result = work()
	return own.result
}

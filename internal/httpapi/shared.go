package httpapi

import (
	"sync"
	"time"
)

// overtakeAfter is how long requests wait for a slow read before they begin their
// own, so that none takes much longer than one read.
const overtakeAfter = 10 * time.Millisecond

// shared lets concurrent callers share one result, but only one whose work began
// after they arrived. It is no cache.
type shared[T any] struct {
	mu sync.Mutex
	// running is the flight begun last; boarding, the one that has yet to begin.
	running, boarding *flight[T]
}

type flight[T any] struct {
	done   chan struct{}
	result T
}

func (s *shared[T]) do(work func() T) T {
	s.mu.Lock()
	if f := s.boarding; f != nil {
		s.mu.Unlock()
		<-f.done
		return f.result
	}
	f, before := &flight[T]{done: make(chan struct{})}, s.running
	s.boarding = f
	s.mu.Unlock()
	defer close(f.done)
	if before != nil {
		select {
		case <-before.done:
		case <-time.After(overtakeAfter):
		}
	}
	s.mu.Lock()
	s.running, s.boarding = f, nil
	s.mu.Unlock()
	f.result = work()
	return f.result
}

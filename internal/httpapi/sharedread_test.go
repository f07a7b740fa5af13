package httpapi

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestASharedResultIsNeverOlderThanItsRequest(t *testing.T) {
	var s sharedRead[int64]
	var clock, reads atomic.Int64
	var callers sync.WaitGroup
	const count, each = 32, 200
	for range count {
		callers.Go(func() {
			for range each {
				arrived := clock.Add(1)
				began := s.do(func() int64 {
					defer runtime.Gosched()
					reads.Add(1)
					return clock.Add(1)
				})
				if began < arrived {
					t.Error("a caller got the result of earlier work")
				}
			}
		})
	}
	callers.Wait()
	if reads.Load() == count*each {
		t.Error("nothing was shared")
	}
}

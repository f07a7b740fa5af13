package httpapi

import (
	"errors"
	"fmt"
	"io"
	"testing"
	"time"
)

func TestLimiter(t *testing.T) {
	l, now := newLimiter(), time.Unix(0, 0)
	checked := func(host string, right bool) bool {
		err := l.attempt(host, now, func() error {
			if right {
				return nil
			}
			return io.EOF
		})
		return err == nil || errors.Is(err, io.EOF)
	}
	for i := range 1000 {
		if !checked("127.0.0.1", true) || checked(fmt.Sprintf("fd00::%x", i), false) != (i < FailureBurst) {
			t.Fatalf("attempt %d: successes are limited, or one /64 is not", i)
		}
	}
	if checked("fd00::1", true) || !checked("fd00:1::1", true) {
		t.Fatal("a limited address can still guess, or another is affected")
	}
	now = now.Add(time.Second)
	if !checked("fd00::1", true) {
		t.Fatal("the limit does not pass")
	}
	for i := range 3 * maxAddresses {
		checked(fmt.Sprintf("127.1.%d.%d", i/256, i%256), false)
	}
	if len(l.buckets) > maxAddresses {
		t.Fatalf("%d addresses are remembered", len(l.buckets))
	}
	now = now.Add(time.Minute)
	if !checked("127.2.0.1", false) || len(l.buckets) != 1 {
		t.Fatalf("%d addresses are remembered after their limits have passed", len(l.buckets))
	}
}

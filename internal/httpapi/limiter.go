package httpapi

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// The allowance of wrong tokens for each address, or IPv6 /64.
const (
	FailureBurst      = 20
	FailuresPerSecond = 2
	// maxAddresses bounds the memory. Beyond it, new addresses share an allowance.
	maxAddresses = 4096
)

// limiter slows the guessing of the token.
type limiter struct {
	mu       sync.Mutex
	buckets  map[netip.Addr]*rate.Limiter
	overflow *rate.Limiter
	sweptAt  time.Time
}

func newLimiter() *limiter {
	return &limiter{buckets: map[netip.Addr]*rate.Limiter{}, overflow: rate.NewLimiter(FailuresPerSecond, FailureBurst)}
}

// attempt runs check unless the host has used up its failures. Then even the
// right token is refused: otherwise the limit would not slow a guesser at all.
func (l *limiter) attempt(host string, now time.Time, check func() error) error {
	addr, _ := netip.ParseAddr(host)
	if addr = addr.Unmap().WithZone(""); addr.Is6() {
		addr = netip.PrefixFrom(addr, 64).Masked().Addr()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.buckets) >= maxAddresses && now.Sub(l.sweptAt) > time.Second {
		l.sweptAt = now
		maps.DeleteFunc(l.buckets, func(_ netip.Addr, b *rate.Limiter) bool { return b.TokensAt(now) >= FailureBurst })
	}
	bucket := l.buckets[addr]
	if bucket == nil && len(l.buckets) >= maxAddresses {
		bucket = l.overflow
	}
	if bucket != nil && bucket.TokensAt(now) < 1 {
		return problem.New(problem.TooManyRequests, "too many wrong credentials from this address").Hintf("wait a second")
	}
	err := check()
	if err != nil {
		if bucket == nil {
			bucket = rate.NewLimiter(FailuresPerSecond, FailureBurst)
			l.buckets[addr] = bucket
		}
		bucket.AllowN(now, 1)
	}
	return err
}

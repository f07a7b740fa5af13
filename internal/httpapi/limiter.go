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

// limiter slows the guessing of the token. An address gets a bucket at its first wrong token.
type limiter struct {
	mu      sync.Mutex
	buckets map[netip.Addr]*rate.Limiter
	// overflow is shared by the addresses that find buckets full.
	overflow *rate.Limiter
	sweptAt  time.Time
}

func newLimiter() *limiter {
	return &limiter{buckets: map[netip.Addr]*rate.Limiter{}, overflow: newBucket()}
}

func newBucket() *rate.Limiter { return rate.NewLimiter(FailuresPerSecond, FailureBurst) }

// attempt runs check, unless the host has used up its failures. Then even the right token is refused, because the limit
// would otherwise not slow a guesser at all.
func (l *limiter) attempt(host string, now time.Time, check func() error) error {
	address := limitedAs(host)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sweep(now)
	bucket := l.buckets[address]
	if bucket == nil && len(l.buckets) >= maxAddresses {
		bucket = l.overflow
	}
	if bucket != nil && bucket.TokensAt(now) < 1 {
		return problem.New(problem.TooManyRequests, "too many wrong credentials from this address").
			Hintf("wait a second, and try again with the right token")
	}

	err := check()
	if err == nil {
		return nil
	}
	if bucket == nil {
		bucket = newBucket()
		l.buckets[address] = bucket
	}
	bucket.AllowN(now, 1)
	return err
}

// sweep makes room when there is none, at most once a second. A bucket that has filled up again holds no information.
func (l *limiter) sweep(now time.Time) {
	if len(l.buckets) < maxAddresses || now.Sub(l.sweptAt) <= time.Second {
		return
	}
	l.sweptAt = now
	maps.DeleteFunc(l.buckets, func(_ netip.Addr, bucket *rate.Limiter) bool {
		return bucket.TokensAt(now) >= FailureBurst
	})
}

// limitedAs returns the address under which a host's failures count. One IPv6 machine often has a whole /64.
func limitedAs(host string) netip.Addr {
	address, _ := netip.ParseAddr(host)
	address = address.Unmap().WithZone("")
	if address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().Addr()
	}
	return address
}

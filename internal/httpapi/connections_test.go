package httpapi

import (
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// arrive adds a connection whose caller has sent the given text.
func arrive(t *testing.T, all *Connections, text string) *trackedConn {
	t.Helper()
	ours, theirs := net.Pipe()
	conn := all.add(ours)
	if text != "" {
		go func() { _, _ = theirs.Write([]byte(text)) }()
		if _, err := conn.Read(make([]byte, len(text))); err != nil {
			t.Fatal(err)
		}
	}
	return conn
}

func TestWhichCallersAreWaitedFor(t *testing.T) {
	for name, c := range map[string]struct {
		sends           string
		request, hangUp bool
		after, want     time.Duration
	}{
		"connected":                 {after: time.Second, want: time.Second},
		"made a request":            {sends: "GET", request: true, after: time.Second},
		"made a request and left":   {sends: "GET", request: true, hangUp: true, after: time.Second},
		"a load balancer's check":   {hangUp: true, after: time.Second},
		"refused the certificate":   {sends: "hello", hangUp: true, after: time.Second, want: time.Second},
		"refused it and never came": {sends: "hello", hangUp: true, after: callBackWithin},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				all := NewConnections()
				conn := arrive(t, all, c.sends)
				conn.identified.Store(c.request)
				if c.hangUp {
					_ = conn.Close()
				}
				time.Sleep(c.after)
				if got := all.LongestUnidentified(); got != c.want {
					t.Errorf("got %s, want %s", got, c.want)
				}
			})
		})
	}
}

func TestAStreamOfHangUpsHoldsNoFoundingForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := NewConnections()
		for range 3000 {
			_ = arrive(t, all, "hello").Close()
			time.Sleep(10 * time.Millisecond)
			if longest := all.LongestUnidentified(); longest > 3*callBackWithin || len(all.hangUps) > maxHangUps {
				t.Fatalf("waits for a caller of %s ago, and remembers %d", longest, len(all.hangUps))
			}
		}
	})
}

func TestAtTheLimitTheOldestStrangerGoesFirst(t *testing.T) {
	all := &Connections{limit: 3}
	member := arrive(t, all, "")
	old := arrive(t, all, "")
	young := arrive(t, all, "")
	all.trust(member)
	newcomer := arrive(t, all, "")
	if old.place != nil || member.place == nil || young.place == nil {
		t.Fatal("another connection was closed than the oldest stranger's")
	}
	all.trust(young)
	all.trust(newcomer)
	if last := arrive(t, all, ""); member.place != nil || last.place == nil {
		t.Fatal("callers with credentials keep a newcomer out")
	}
}

package child

import (
	"sync"
	"testing"
	"time"
)

func TestSharedSettingsAreNormalised(t *testing.T) {
	defaults := SharedSettings{
		QuotaBackendBytes: 2 << 30, HeartbeatInterval: 100 * time.Millisecond, ElectionTimeout: time.Second,
		MaxRequestBytes: 1536 << 10, MaxTxnOps: 128, AuthToken: "simple",
	}
	for arg, change := range map[string]func(*SharedSettings){
		"snapshot-count=5":               func(*SharedSettings) {},
		"quota-backend-bytes=0":          func(*SharedSettings) {},
		"quota-backend-bytes=2147483648": func(*SharedSettings) {},
		"--election-timeout=1000":        func(*SharedSettings) {},
		"quota-backend-bytes=-5":         func(s *SharedSettings) { s.QuotaBackendBytes = 0 },
		"heartbeat-interval=50":          func(s *SharedSettings) { s.HeartbeatInterval = 50 * time.Millisecond },
		"max-txn-ops=0x100":              func(s *SharedSettings) { s.MaxTxnOps = 256 },
		"auth-token=":                    func(s *SharedSettings) { s.AuthToken = "none" },
		"auth-token=jwt,priv-key=/key,sign-method=RS256": func(s *SharedSettings) {
			s.AuthToken = "jwt"
			s.JWTSignMethod = "RS256"
		},
	} {
		want := defaults
		change(&want)
		if got, err := Shared([]string{arg}); err != nil || got != want {
			t.Errorf("%s gives %+v, %v; want %+v", arg, got, err, want)
		}
	}
}

// The race detector is what fails this test, if two parsers write etcd's global variables at once.
func TestArgsMayBeParsedAtTheSameTime(t *testing.T) {
	args := []string{"client-cert-allowed-hostname=app", "raft-read-timeout=5s"}
	var parsers sync.WaitGroup
	for range 4 {
		parsers.Go(func() {
			if hosts := AllowedClientHosts(args); len(hosts) != 1 || !IsFlag("max-wals") {
				t.Errorf("got the hosts %q, or max-wals is no flag", hosts)
			}
		})
	}
	parsers.Wait()
}

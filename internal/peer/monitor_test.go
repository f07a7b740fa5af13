package peer

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// idleMonitor returns a Monitor that does not probe, and counts how often it reports news.
func idleMonitor(news *int) *Monitor {
	return newMonitor(Config{Self: nodeA, Changed: func() { *news++ }})
}

func TestClaimsAreBounded(t *testing.T) {
	var news int
	monitor := idleMonitor(&news)
	for i := range 10 * maxClaims {
		claim := wire.Claim{ClusterID: cluster.ID(i + 1), From: urlOf("b")}
		monitor.noteClaim(claim)
		monitor.noteClaim(claim)
	}
	if claims := monitor.PeerView().Claims; len(claims) != maxClaims || news >= maxClaims {
		t.Errorf("%d claims are remembered, and woke the loops %d times", len(claims), news)
	}
}

func TestAClaimOutlastsItsSender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		monitor := idleMonitor(new(int))
		monitor.noteClaim(wire.Claim{ClusterID: otherCluster, From: urlOf("b")})
		time.Sleep(time.Hour)
		if view := monitor.PeerView(); len(view.Claims) != 1 || len(view.RecentClaims) != 0 {
			t.Errorf("an hour later the claims are %v, and the recent ones %v", view.Claims, view.RecentClaims)
		}
	})
}

func TestASlowProbeDoesNotUndoALaterPing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		monitor := idleMonitor(new(int))
		monitor.plan([]Target{{URL: urlOf("b")}}, voter("a"))
		probe := monitor.probes[urlOf("b")]
		slow := answerFrom(voter("b"))
		slow.At = time.Now()
		monitor.noteResult(probe, slow)

		time.Sleep(time.Millisecond)
		monitor.noteCaller(withoutQuorum(voter("b")), cluster.EtcdGauges{})
		monitor.noteResult(probe, slow)
		if monitor.PeerView().QuorumSeen(ourCluster) {
			t.Error("the older status is back")
		}
	})
}

package peer

import (
	"maps"
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// maxClaims bounds what callers without credentials can make a node remember.
const maxClaims = 16

// caller is a node that has sent a ping, and when it last did.
type caller struct {
	node wire.NodeStatus
	at   time.Time
}

// heardHistory is what a caller has said of recoveries, and when.
type heardHistory struct {
	wire.PeerHistory
	at time.Time
}

// noteCaller notes the sender of a ping. The status that it sends is newer than any that a probe has brought.
func (m *Monitor) noteCaller(node wire.NodeStatus, gauges cluster.EtcdGauges) {
	self := m.cfg.Self()
	if !CountsAsCaller(self, node) {
		return
	}
	m.update(func() bool {
		now := clock.Now()
		before := m.callers[node.Instance]
		news := before.node != node || !isRecent(before.at, now)
		maps.DeleteFunc(m.callers, func(_ cluster.Instance, c caller) bool { return !isRecent(c.at, now) })
		m.callers[node.Instance] = caller{node: node, at: now}

		probe := m.probes[node.SupervisorURL]
		if probe == nil {
			return news
		}
		sameProcess := probe.last.Answered() && probe.last.Node.Instance == node.Instance
		if sameProcess && !self.AddressChanged {
			// A call back would bring only what this ping has brought.
			statusChanged := probe.takeFromPing(node, gauges, now)
			return news || statusChanged
		}
		if news {
			probe.hurry()
		}
		return news
	})
}

// forgetGoneCallers drops the callers that a probe has shown to be gone from its URL. The lock is held.
func (m *Monitor) forgetGoneCallers(before, result wire.ProbeResult) {
	maps.DeleteFunc(m.callers, func(_ cluster.Instance, c caller) bool {
		return isGone(c.node, c.at, before, result)
	})
}

// noteClaim stores a claim for as long as the process runs, so that a claimant that falls silent does not set off a
// founding. At the limit, the claim that has not been repeated for longest makes room.
func (m *Monitor) noteClaim(claim wire.Claim) {
	m.update(func() bool {
		now := clock.Now()
		lastMade, known := m.claims[claim]
		if !known && len(m.claims) >= maxClaims {
			delete(m.claims, m.stalestClaim())
		}
		m.claims[claim] = now
		// Claims need no credentials, so a stream of them must not keep the node's loops busy. Neither a repeated claim
		// nor one that arrives at the limit is news.
		repeated := known && isRecent(lastMade, now)
		return !repeated && len(m.claims) < maxClaims
	})
}

func (m *Monitor) stalestClaim() wire.Claim {
	claims := slices.Collect(maps.Keys(m.claims))
	return slices.MinFunc(claims, func(a, b wire.Claim) int { return m.claims[a].Compare(m.claims[b]) })
}

// noteHistory notes what a caller knows of recoveries, if it knows of any.
func (m *Monitor) noteHistory(history wire.PeerHistory) {
	if len(history.History) == 0 {
		return
	}
	m.update(func() bool {
		now := clock.Now()
		maps.DeleteFunc(m.histories, func(_ string, heard heardHistory) bool { return !isRecent(heard.at, now) })
		before, known := m.histories[history.URL]
		if !known && len(m.histories) >= maxTargets {
			return false
		}
		m.histories[history.URL] = heardHistory{PeerHistory: history, at: now}
		return !sameHistory(before.PeerHistory, history)
	})
}

// noteSignedHistory reports whether a notice proves that a cluster with other CAs has replaced this node's, and if so
// notes that. Anybody can send a notice, so only the replacement that this node's own CA key signed is believed.
func (m *Monitor) noteSignedHistory(notice wire.Notice) (proved bool) {
	chain := notice.Signed.From(m.cfg.Self().ClusterID)
	authority := m.cfg.Keys.Authority()
	if len(chain) == 0 || authority == nil || !authority.HasValidMAC(chain[0]) {
		return false
	}
	m.noteHistory(wire.PeerHistory{
		URL:       notice.From,
		ClusterID: chain[0].By,
		History:   chain[:1].Signed(),
		Serving:   true, // Only a node that serves sends signed history.
	})
	return true
}

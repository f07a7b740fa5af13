package peer

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// probe is the state of the calls to one URL.
type probe struct {
	target Target
	last   wire.ProbeResult
	// launched is when the latest call began, and underWay how many have not ended.
	launched time.Time
	underWay int
	// owed asks for a call as soon as none is under way. A second call beside the first would cost a connection, and
	// could overtake it.
	owed bool

	// peerFault is why the member's peer port did not answer.
	peerFault *wire.Fault
	// dialled is when the latest dial of the peer port began. It is zero when no dial's result is wanted.
	dialled time.Time
	// unsuspected is when there was last no reason to dial the peer port.
	unsuspected time.Time
}

func (p *probe) hurry() { p.owed = true }

func (p *probe) result() wire.ProbeResult {
	result := p.last
	result.PeerFault = p.peerFault
	return result
}

// callIsDue does not wait for a call that is under way once the interval has passed: that call may hang until its
// timeout, and a wiped founder must be found sooner.
func (p *probe) callIsDue(now time.Time) bool {
	return p.owed && p.underWay == 0 || p.target.IsDue(p.launched, now)
}

// dialIsDue paces the dials of a suspected peer port. Every start and every election casts suspicion for a moment,
// which is not worth a TLS handshake as long as the member's supervisor answers.
func (p *probe) dialIsDue(now time.Time) bool {
	lasting := !p.last.Answered() || now.Sub(p.unsuspected) >= dialEvery
	return lasting && now.Sub(p.dialled) >= dialEvery
}

// forgetPeerPort drops what is known of the peer port, and with it the result of any dial that is under way.
func (p *probe) forgetPeerPort() {
	p.peerFault = nil
	p.dialled = time.Time{}
}

// takeFromPing updates the result from a ping that the probed node has sent, and reports whether its status changed.
func (p *probe) takeFromPing(node wire.NodeStatus, gauges cluster.EtcdGauges, now time.Time) (changed bool) {
	p.last.Gauges = gauges
	if p.last.Node == node {
		return false
	}
	p.last.Node = node
	p.last.At = now // A call that began earlier, and ends later, must not bring the older status back.
	p.forgetPeerPort()
	return true
}

// Run probes until ctx ends, and then waits for its calls.
func (m *Monitor) Run(ctx context.Context) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for ctx.Err() == nil {
		event := m.cfg.NextEvent()
		wait := m.launchDueCalls(ctx, &calls)
		select {
		case <-event:
		case <-m.wake:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// launchDueCalls starts the probes and dials that are due, and returns the time until the next probe.
func (m *Monitor) launchDueCalls(ctx context.Context, calls *sync.WaitGroup) time.Duration {
	self := m.cfg.Self()
	etcd := m.cfg.Etcd.Status()
	view := m.PeerView()
	var targets []Target
	var planned wire.NodeStatus
	if ShouldProbe(self, m.cfg.Keys.Authority() != nil) {
		targets = Targets(self, view, slices.Concat(m.cfg.Servers, m.cfg.InitialServers))
		planned = self.NodeStatus
	}

	wait := presentEvery
	m.update(func() bool {
		now := clock.Now()
		news := m.plan(targets, planned)
		for _, target := range targets {
			probe := m.probes[target.URL]
			if probe.callIsDue(now) {
				probe.launched = now
				probe.owed = false
				probe.underWay++
				calls.Go(func() { m.call(ctx, probe, target, self) })
			}
			wait = min(wait, target.Every-now.Sub(probe.launched))

			if !suspectsPeerPort(self, etcd, target.Member, probe.last) {
				news = news || probe.peerFault != nil
				probe.forgetPeerPort()
				probe.unsuspected = now
			} else if probe.dialIsDue(now) {
				probe.dialled = now
				peerURL := peerURLToDial(self, target.Member, probe.last)
				calls.Go(func() { m.noteDial(probe, now, m.client.dialPeer(ctx, peerURL).Fault()) })
			}
		}
		return news
	})
	return wait
}

// plan leaves one probe for each target, and reports whether that changes the PeerView. The lock is held.
func (m *Monitor) plan(targets []Target, planned wire.NodeStatus) (news bool) {
	countBefore := len(m.probes)
	maps.DeleteFunc(m.probes, func(url string, _ *probe) bool { return !hasTarget(targets, url) })
	news = len(m.probes) != countBefore || m.planned.ClusterID != planned.ClusterID

	ownStatusChanged := m.planned != planned
	m.planned = planned
	for _, target := range targets {
		if m.probes[target.URL] == nil {
			m.probes[target.URL] = &probe{}
		}
		m.probes[target.URL].target = target
		if ownStatusChanged {
			m.probes[target.URL].hurry() // Every node is told of the change at once.
		}
	}
	return news
}

// call pings a target, and claims its address if a stranger answers there.
func (m *Monitor) call(ctx context.Context, probe *probe, target Target, self wire.LocalNode) {
	result := m.client.ping(ctx, target.URL, wire.Ping{})
	m.mu.Lock()
	probe.underWay--
	owed := probe.owed
	m.mu.Unlock()
	if owed {
		defer m.wakeUp()
	}
	if ctx.Err() != nil {
		return // The call was cut short by this node, and says nothing about the other.
	}
	m.noteResult(probe, result)

	notice, needed := ClaimFor(self, target, result)
	if !needed {
		return
	}
	// A claim that fails is sent again after the next probe.
	if reply, err := m.client.claim(ctx, target.URL, notice); err == nil {
		m.noteSignedHistory(reply)
	}
}

func (m *Monitor) noteResult(probe *probe, result wire.ProbeResult) {
	m.update(func() bool {
		before := probe.last
		if result.At.Before(before.At) {
			return false // A call that began later has already ended.
		}
		probe.last = result
		if before.Node != result.Node {
			probe.forgetPeerPort()
		}
		if result.Answered() && !before.Answered() {
			m.hurryUnreachedNonMembers()
		}
		m.forgetGoneCallers(before, result)
		return isNews(before, result)
	})
}

// hurryUnreachedNonMembers is for when a node is back. It may also be behind a URL from the join settings, which is
// seldom called and would go on being reported as unreachable. The lock is held.
func (m *Monitor) hurryUnreachedNonMembers() {
	for _, probe := range m.probes {
		if probe.target.Member.ID == 0 && probe.last.Unreached() {
			probe.hurry()
		}
	}
}

// noteDial stores the result of the dial that began at the given time, unless it is out of date.
func (m *Monitor) noteDial(probe *probe, began time.Time, fault *wire.Fault) {
	m.update(func() bool {
		if probe.dialled.IsZero() {
			return false
		}
		isLatest := probe.dialled.Equal(began)
		// A dial that times out ends just after the next has begun. It must count, or no timeout ever would.
		timedOut := fault != nil && probe.dialled.Sub(began) >= dialEvery
		if !isLatest && !timedOut {
			return false
		}
		news := !sameFault(probe.peerFault, fault)
		probe.peerFault = fault
		return news
	})
}

// noteHangUp calls a supervisor again as soon as its connection ends. A wiped founder may listen only briefly before
// it founds, and that time must not fall between two probes.
func (m *Monitor) noteHangUp(address string) {
	m.mu.Lock()
	if probe := m.probes["https://"+address]; probe != nil && probe.last.Answered() {
		probe.hurry()
	}
	m.mu.Unlock()
	m.wakeUp()
}

func (m *Monitor) wakeUp() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

package peer

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const (
	// missingEvery has no backoff, and does not wait for an earlier call to time
	// out: it is what keeps a wiped founder from founding a second cluster.
	missingEvery = 250 * time.Millisecond
	presentEvery = time.Second
	// servingEvery is for two members that both serve. These calls are most of
	// what an idle supervisor does, and a death is noticed by its hang-up anyway.
	servingEvery = 2 * time.Second
	// settingEvery paces the calls of a healthy member to a join URL that is no
	// member's, which only serve to notice another cluster there.
	settingEvery = 10 * time.Second
)

// target is a URL to keep calling.
type target struct {
	// member is the member listed there, if any.
	member cluster.Member
	// claimed means that a stranger there is told of this cluster.
	claimed bool
	every   time.Duration
}

// probe is the state of the calls to one URL.
type probe struct {
	target
	last     wire.ProbeResult
	launched time.Time
	// owed is a call that is due as soon as none is under way. A second one beside
	// it would cost a connection, and could overtake it.
	owed      bool
	underWay  int
	peerFault *wire.Fault
	dialled   time.Time
	// trusted is when the peer port was last above suspicion. Every start and
	// election casts some, which is not worth a handshake.
	trusted time.Time
}

func (p *probe) hurry() { p.owed = true }

func (p *probe) sighting() wire.ProbeResult {
	s := p.last
	s.PeerFault = p.peerFault
	return s
}

// Run probes until ctx ends.
func (w *Monitor) Run(ctx context.Context) {
	var calls sync.WaitGroup
	defer calls.Wait()
	for ctx.Err() == nil {
		event := w.cfg.NextEvent()
		wait := w.launch(ctx, &calls)
		select {
		case <-event:
		case <-w.wake:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// launch starts the calls that are due, and returns the time until the next.
func (w *Monitor) launch(ctx context.Context, calls *sync.WaitGroup) time.Duration {
	self, etcd, near := w.cfg.Self(), w.cfg.Etcd.Status(), w.PeerView()
	var targets map[string]target
	planned := wire.NodeStatus{}
	if w.cfg.Keys.Authority() != nil && self.ClusterID != 0 && self.Phase != cluster.PhaseRemoved {
		targets, planned = w.targets(self, near), self.NodeStatus
	}
	w.mu.Lock()
	now, wait := clock.Now(), presentEvery
	before, news := len(w.probes), w.planned != planned
	maps.DeleteFunc(w.probes, func(url string, _ *probe) bool { return targets[url].every == 0 })
	changed := len(w.probes) != before || w.planned.ClusterID != planned.ClusterID
	w.planned = planned
	for url, t := range targets {
		p := w.probes[url]
		if p == nil {
			p = &probe{}
			w.probes[url] = p
		}
		// A change of this node's own card is told to everyone at once.
		if p.target, p.owed = t, p.owed || news; p.owed && p.underWay == 0 || now.Sub(p.launched) >= t.every {
			p.launched, p.owed = now, false
			p.underWay++
			calls.Go(func() { w.call(ctx, p, url, t, self) })
		}
		wait = min(wait, t.every-now.Sub(p.launched))
		// etcd reports a dead peer only as a timeout, so the cause is sought here.
		suspect := t.member.ID != 0 && t.member.ID != self.MemberID && self.Phase.IsMember() && !p.last.At.IsZero() &&
			(!p.last.Answered() || !etcd.Quorum || !slices.Contains(etcd.Connected, t.member.ID))
		if !suspect {
			changed = changed || p.peerFault != nil
			p.peerFault, p.dialled, p.trusted = nil, time.Time{}, now
		} else if now.Sub(p.dialled) >= presentEvery && (!p.last.Answered() || now.Sub(p.trusted) >= presentEvery) {
			p.dialled = now
			peerURL := t.member.PeerURL
			if p.last.Node.SpeaksFor(self.ClusterID, t.member.ID) {
				peerURL = p.last.Node.PeerURL
			}
			calls.Go(func() { w.notePeer(p, now, w.dialPeer(ctx, peerURL).Fault()) })
		}
	}
	w.mu.Unlock()
	if changed {
		w.cfg.Changed()
	}
	return wait
}

// targets returns the members and, while any is missing, every other lead.
func (w *Monitor) targets(self wire.LocalNode, near wire.PeerView) map[string]target {
	targets := map[string]target{}
	add := func(url string, t target) {
		if _, known := targets[url]; !known && (url != self.SupervisorURL || self.AddressChanged) && len(targets) < maxTargets && cluster.CheckURL(url) == nil {
			targets[url] = t
		}
	}
	searching := !self.Etcd.Quorum
	for _, m := range self.Members {
		if m.ID == self.MemberID && !self.AddressChanged {
			continue
		}
		every := presentEvery
		if s, _ := near.At(m.SupervisorURL); !s.Answered() || !s.Node.SpeaksFor(self.ClusterID, m.ID) {
			every, searching = missingEvery, true
		} else if self.Etcd.Serving() && s.Node.Etcd.Serving() {
			every = servingEvery
		}
		if m.SupervisorURL == "" { // Its record is lost; most clusters use one port throughout.
			host, _, _ := net.SplitHostPort(cluster.HostPort(m.PeerURL))
			_, port, _ := net.SplitHostPort(cluster.HostPort(self.SupervisorURL))
			add("https://"+net.JoinHostPort(host, port), target{every: presentEvery})
		}
		add(m.SupervisorURL, target{member: m, claimed: m.ID != 0, every: every})
	}
	for _, url := range self.Contacts {
		add(url, target{claimed: self.Etcd.Serving(), every: missingEvery})
	}
	every := settingEvery
	if searching {
		every = presentEvery
	}
	for _, url := range slices.Concat(w.cfg.Servers, w.cfg.InitialServers) {
		add(url, target{every: every})
	}
	if self.Etcd.Quorum {
		return targets // Members that move call this one, and the list follows their cards.
	}
	heard := near.Callers
	for _, s := range near.Probes {
		heard = append(heard, s.Seen...)
		if s.Answered() {
			heard = append(heard, wire.LastSeen{Node: s.Node})
		}
	}
	for _, h := range heard {
		if h.Node.Phase.IsMember() {
			add(h.Node.SupervisorURL, target{every: presentEvery})
		}
	}
	for _, k := range near.Histories {
		if k.ClusterID == self.History.Head() {
			add(k.URL, target{every: presentEvery})
		}
	}
	for _, claim := range near.RecentClaims {
		if claim.ClusterID == self.ClusterID {
			add(claim.From, target{every: presentEvery})
		}
	}
	return targets
}

// call says hello, and claims a member's address from a stranger found there.
func (w *Monitor) call(ctx context.Context, p *probe, url string, t target, self wire.LocalNode) {
	s := w.ping(ctx, url, wire.Ping{})
	w.mu.Lock()
	if p.underWay--; p.owed {
		defer w.relaunch()
	}
	w.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	w.note(p, s)
	if t.claimed && s.Fault != nil && (s.Fault.Kind == wire.NotJoined || s.Fault.Kind == wire.OtherCluster) {
		ctx, cancel := context.WithTimeout(ctx, pingTimeout)
		defer cancel()
		notice := wire.Notice{Claim: wire.Claim{ClusterID: self.ClusterID, From: self.SupervisorURL}}
		if self.Etcd.Serving() {
			notice.Signed = self.History.Signed()
		}
		if reply, err := post[wire.Notice](ctx, w.strangers, url+PathClaim, notice); err == nil {
			reply.From = url
			w.heardSealed(reply)
		}
	}
}

func (w *Monitor) note(p *probe, s wire.ProbeResult) {
	w.mu.Lock()
	old := p.last
	if s.At.Before(old.At) { // A later call has already finished.
		w.mu.Unlock()
		return
	}
	p.last = s
	news := old.At.IsZero() || old.Node != s.Node || !sameFault(old.Fault, s.Fault) || !slices.Equal(old.Members, s.Members) || len(old.Seen) != len(s.Seen) ||
		!sameKin(old.Peer, s.Peer)
	if old.Node != s.Node {
		p.peerFault, p.dialled = nil, time.Time{}
	}
	// A member that is back may also be at a join URL, which is seldom called.
	if s.Answered() && !old.Answered() {
		for _, other := range w.probes {
			if other.member.ID == 0 && other.last.Unreached() {
				other.hurry()
			}
		}
	}
	// Whoever called from this URL before it stopped answering is gone.
	maps.DeleteFunc(w.callers, func(_ cluster.Instance, c caller) bool {
		return c.card.SupervisorURL == s.URL && c.card.Instance != s.Node.Instance && c.at.Before(s.At) && (s.Answered() || c.card.Instance == old.Node.Instance)
	})
	w.mu.Unlock()
	if news {
		w.cfg.Changed()
	}
}

func (w *Monitor) notePeer(p *probe, dialled time.Time, fault *wire.Fault) {
	w.mu.Lock()
	// A dial that times out ends just after the next has begun, and still counts.
	current := !p.dialled.IsZero() && (p.dialled.Equal(dialled) || fault != nil && p.dialled.Sub(dialled) >= presentEvery)
	news := current && !sameFault(p.peerFault, fault)
	if current {
		p.peerFault = fault
	}
	w.mu.Unlock()
	if news {
		w.cfg.Changed()
	}
}

func sameFault(a, b *wire.Fault) bool {
	return a == b || a != nil && b != nil && a.Message == b.Message
}

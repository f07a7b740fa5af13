package sim

import (
	"context"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func (w *world) cut(a, b *machine) bool {
	return a.side != b.side || a.blindTo == b || b.blindTo == a
}

// reach returns the process that answers p at a URL, if any.
func (p *process) reach(url string) *process {
	for _, m := range p.w.machines {
		if m.p != nil && !p.dead && m.p.endpoints.SupervisorURL == url && !p.w.cut(p.m, m) {
			return m.p
		}
	}
	return nil
}

func (p *process) trusts(other *process) bool {
	return other != nil && p.m.disk.trust != nil && slices.Equal(p.m.disk.trust, other.m.disk.trust)
}

var refused = &wire.Fault{Kind: wire.NoAnswer, Message: "connection refused"}

func (p *process) ping(url string, h wire.Ping) wire.ProbeResult {
	s := wire.ProbeResult{URL: url, At: p.w.now}
	other := p.reach(url)
	if !p.trusts(other) {
		s.Fault = refused
		return s
	}
	self := other.flow.Self()
	s.Peer = self.WithHistory(self.History)
	if s.Fault = p.flow.Self().Stranger(s.Peer); s.Fault != nil {
		return s
	}
	if s.Node, s.Members = self.NodeStatus, self.Members; h.Confirm && self.Phase.IsMember() {
		_, err := other.current()
		s.Confirmed = err == nil && other.etcd.ready
	}
	for _, peerURL := range h.Dial {
		dial := wire.Dial{Problem: refused.Problem()}
		for _, m := range p.w.machines {
			if m.p != nil && m.p.endpoints.PeerURL == peerURL && !p.w.cut(other.m, m) {
				dial = wire.Dial{Instance: m.p.flow.Self().Instance}
			}
		}
		if s.Dialled == nil {
			s.Dialled = map[string]wire.Dial{}
		}
		s.Dialled[peerURL] = dial
	}
	return s
}

// calls returns the URLs that p keeps calling of its own accord.
func (p *process) calls() (urls []string) {
	self := p.flow.Self()
	if p.m.disk.trust == nil || self.ClusterID == 0 || self.Phase == cluster.PhaseRemoved {
		return nil
	}
	urls = make([]string, 0, 8)
	add := func(url string) {
		if url != "" && url != p.endpoints.SupervisorURL && !slices.Contains(urls, url) {
			urls = append(urls, url)
		}
	}
	for _, m := range self.Members {
		add(m.SupervisorURL)
	}
	for _, url := range slices.Concat(self.Contacts, p.settings.Servers, p.settings.InitialServers) {
		add(url)
	}
	if self.Etcd.Quorum {
		return urls
	}
	for _, caller := range p.near.Callers {
		add(caller.Node.SupervisorURL)
	}
	for _, claim := range p.claims {
		add(claim.From)
	}
	for _, s := range p.near.Probes {
		for _, h := range s.Seen {
			add(h.Node.SupervisorURL)
		}
	}
	return urls
}

// probe is the prober's work for one tick. Until the next, what it found goes stale.
func (w *world) probe() {
	var calls [maxMachines][]string
	for i, m := range w.machines {
		if m.claimable = false; m.p != nil {
			calls[i] = m.p.calls()
		}
	}
	for _, m := range w.machines {
		if m.p != nil {
			m.p.near = wire.PeerView{Claims: m.p.claims, Probes: m.p.near.Probes[:0], Callers: m.p.near.Callers[:0]}
		}
	}
	for i, m := range w.machines {
		if calls[i] == nil {
			continue
		}
		p, self := m.p, m.p.flow.Self()
		p.near.HeardEnough, p.near.AllTried = true, true
		for _, url := range calls[i] {
			s := p.ping(url, wire.Ping{})
			if other := p.reach(url); len(self.History)+len(s.Peer.History) > 0 && p.trusts(other) {
				p.near.Histories, other.near.Histories = append(p.near.Histories, s.Peer), append(other.near.Histories, self.WithHistory(self.History))
			}
			if p.near.Probes = append(p.near.Probes, s); s.Answered() {
				other := p.reach(url)
				other.near.Callers = append(other.near.Callers, wire.LastSeen{Node: self.NodeStatus})
			}
		}
		w.claim(p, self)
	}
	for _, m := range w.machines {
		for i := 0; m.p != nil && i < len(m.p.near.Probes); i++ {
			if s := &m.p.near.Probes[i]; s.Answered() && (m.p.etcd == nil || m.p.etcd.follows == nil) {
				s.Seen = slices.Clone(m.p.reach(s.URL).near.Callers)
			}
		}
	}
}

func (w *world) claim(p *process, self wire.LocalNode) {
	claim := wire.Claim{ClusterID: self.ClusterID, From: self.SupervisorURL}
	for _, m := range w.machines {
		url := m.endpoints.SupervisorURL
		listed := slices.ContainsFunc(self.Members, func(listed cluster.Member) bool { return listed.SupervisorURL == url })
		if m == p.m || !listed && !slices.Contains(self.Contacts, url) || w.cut(p.m, m) {
			continue
		}
		if m.claimable = true; m.p != nil && !p.trusts(m.p) && !slices.Contains(m.p.claims, claim) {
			m.p.claims = append(m.p.claims, claim)
			m.p.near.Claims = m.p.claims
		}
	}
}

func (p *process) PeerView() wire.PeerView { return p.near }

func (p *process) Handshake(_ context.Context, urls []string) (greetings []wire.HandshakeResult) {
	for _, url := range urls {
		g := wire.HandshakeResult{URL: url, Fault: refused}
		if other := p.reach(url); other == p {
			g.Fault, g.Self = nil, true
		} else if other != nil && !p.w.fault(0.05) {
			self := other.flow.Self()
			g.Fault, g.Node, g.History, g.InitialServers = nil, self.NodeStatus, self.History, other.settings.InitialServers
			if g.MayFound = self.MayFound && len(other.claims) == 0; self.Phase.IsMember() || self.Phase == cluster.PhaseJoining {
				g.Trust, g.Members = other.m.disk.trust, self.Members
			}
		}
		greetings = append(greetings, g)
	}
	return greetings
}

func (p *process) PingAll(_ context.Context, hellos map[string]wire.Ping) map[string]wire.ProbeResult {
	sightings := make(map[string]wire.ProbeResult, len(hellos))
	for url, h := range hellos {
		sightings[url] = p.ping(url, h)
	}
	return sightings
}

func (p *process) Ask(ctx context.Context, req wire.Request) wire.Answer {
	if p.w.fault(0.1) {
		p.w.late = append(p.w.late, req)
	}
	if req.Op == wire.OpLeave {
		p.m.farewell = req
	}
	return p.w.serve(ctx, p, req)
}

func (p *process) Send(ctx context.Context, url string, req wire.Request) wire.Answer {
	if other := p.reach(url); p.trusts(other) {
		if answer := other.leader.Submit(ctx, req); !other.dead && !p.w.fault(0.08) {
			return answer
		}
	}
	return wire.Unknown(refused.Problem())
}

func (w *world) serve(ctx context.Context, p *process, req wire.Request) wire.Answer {
	w.serving = &req
	defer func() { w.serving = nil }()
	return p.leader.Submit(ctx, req)
}

func (w *world) deliverLate(to *machine, req wire.Request) {
	w.beginStep()
	answer := w.serve(context.Background(), to.p, req)
	w.tell(to, "gets a late %s from %s: %s", req.Op, req.From.Name, describe(string(answer.Outcome), answer.Problem))
}

package sim

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
	"github.com/etcdsupervisor/etcd-supervisor/internal/membership"
)

var (
	errCrashed  = errors.New("the process has crashed")
	errDiskFull = cluster.DiskFullProblem("no space left on device")
)

type disk struct {
	record *joinflow.Record
	// trust names the CA.
	trust cluster.Trust
	data  *data
	// used means that it has held a member, which the world never forgets.
	used, setAside bool
}

func (d disk) copied() disk {
	if d.data != nil {
		d.data = new(*d.data)
	}
	return d
}

type machine struct {
	name      string
	ip        netip.Addr
	endpoints cluster.Endpoints
	settings  joinflow.Settings
	token     joinflow.Credentials
	disk      disk
	p         *process

	// side is which side of a partition the machine is on.
	side                  int
	full, slow, destroyed bool
	// banned means that an operator was told that it stays out.
	banned bool
	// claimable means that, at the last tick, a member listed it and could call.
	claimable bool
	copyOf    *machine
	// blindTo is one more machine that it cannot talk to.
	blindTo *machine
}

func (m *machine) etcd() *etcd {
	if m.p == nil {
		return nil
	}
	return m.p.etcd
}

func (w *world) place(m *machine) {
	w.addresses++
	m.ip = netip.AddrFrom4([4]byte{127, 0, 0, byte(w.addresses)})
	host := m.ip.String()
	m.endpoints = cluster.Endpoints{SupervisorURL: cluster.URL(host, 9345), PeerURL: cluster.URL(host, 2380), ClientURL: cluster.URL(host, 2379)}
}

// process is one run of a supervisor. It is every port of its two runners.
type process struct {
	w         *world
	m         *machine
	endpoints cluster.Endpoints
	settings  joinflow.Settings
	flow      *joinflow.Runner
	leader    *membership.Runner
	etcd      *etcd
	exit      *cluster.Exit
	dead      bool
	claims    []cluster.Claim
	near      cluster.Neighbours
	verdict   <-chan joinflow.Verdict
	told      cluster.Reason
}

func (w *world) start(m *machine) {
	if m.p != nil || m.destroyed {
		return
	}
	p := &process{w: w, m: m, endpoints: m.endpoints, settings: m.settings}
	m.p = p
	var record joinflow.Record
	if m.disk.record != nil {
		record = *m.disk.record
	} else {
		traces := joinflow.Traces{Used: m.disk.trust != nil || m.disk.setAside, Members: p.StoredRoster()}
		traces.Data, _ = p.Inspect()
		record = joinflow.Derive(cluster.NodeID(w.newID().String()), m.name, traces)
	}
	now := func() time.Time { return w.now }
	p.flow = joinflow.New(joinflow.Config{
		Record: record, Stored: m.disk.record != nil, Settings: m.settings, NodeIP: m.ip,
		Card: cluster.Card{Instance: cluster.Instance(w.newID().String()), Endpoints: m.endpoints},
		Disk: p, Etcd: p, Peers: p, Now: now, NewID: w.newID, Changed: func() {}, Log: zerolog.Nop(),
	})
	p.leader = membership.New(membership.Config{
		Policy: membership.Policy{EvictLearnerAfter: 2 * time.Second, EvictVoterAfter: 4 * time.Second},
		Self:   p.flow.Self, Etcd: p, Peers: p, Now: now, Log: zerolog.Nop(),
	})
	w.tell(m, "starts")
}

func (w *world) crash(m *machine) {
	if m.p != nil {
		w.tell(m, "crashes")
		m.p.dead, m.p = true, nil
	}
}

// durably does something between two crash points.
func (p *process) durably(needsRoom bool, do func()) error {
	survive := func() bool {
		if !p.dead && p.w.fault(0.015) {
			p.w.crash(p.m)
		}
		return !p.dead
	}
	if !survive() {
		return errCrashed
	}
	if needsRoom && p.m.full {
		return errDiskFull
	}
	if do(); !survive() {
		return errCrashed
	}
	return nil
}

func (p *process) Save(r joinflow.Record) error {
	return p.durably(true, func() {
		p.m.disk.record = &r
		p.m.disk.used = p.m.disk.used || r.Phase.IsMember()
	})
}

func (p *process) Credentials() joinflow.Credentials {
	if p.m.disk.trust != nil {
		return joinflow.Trusted
	}
	return p.m.token
}

func (p *process) Inspect() (cluster.Data, error) {
	d := p.m.disk.data
	if d == nil {
		return cluster.Data{}, nil
	}
	return cluster.Data{Present: true, ClusterID: d.group.id, MemberID: d.memberID, Committed: d.index > 0}, nil
}

func (p *process) StoredRoster() cluster.Roster {
	if d := p.m.disk.data; d != nil {
		return d.state().members
	}
	return nil
}

func (p *process) CreateTrust() error { return p.StoreTrust(cluster.Trust(p.w.newID().String())) }

func (p *process) StoreTrust(t cluster.Trust) error {
	return p.durably(true, func() { p.m.disk.trust = t })
}

func (p *process) PrepareLog(clusterID, memberID cluster.ID) error {
	return p.durably(true, func() {
		if p.m.disk.data != nil {
			p.w.broken("S1: %s overwrites its data", p.m.name)
		}
		g := p.w.groups[slices.IndexFunc(p.w.groups, func(g *raftGroup) bool { return g.id == clusterID })]
		p.w.births++
		p.m.disk.data = &data{group: g, memberID: memberID, birth: p.w.births}
	})
}

func (p *process) SetAside(aside joinflow.SetAside) error {
	return p.durably(true, func() {
		p.w.checkGivenUp(p)
		p.m.disk.data, p.m.disk.setAside = nil, true
		if aside.Trust {
			p.m.disk.trust = nil
		}
	})
}

func (p *process) Purge() error { return p.SetAside(joinflow.SetAside{Trust: true}) }

// The network.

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

var refused = cluster.Problemf(cluster.ServerUnreachable, "connection refused")

func (p *process) hello(url string, h cluster.Hello) cluster.Sighting {
	s := cluster.Sighting{URL: url, At: p.w.now}
	other := p.reach(url)
	if !p.trusts(other) {
		s.Fault = refused
		return s
	}
	self := other.flow.Self()
	if s.Card, s.Members = self.Card, self.Members; h.Confirm && self.Phase.IsMember() {
		_, err := other.current()
		s.Confirmed = err == nil && other.etcd.ready
	}
	for _, peerURL := range h.Dial {
		dial := cluster.Dial{Fault: refused}
		for _, m := range p.w.machines {
			if m.p != nil && m.p.endpoints.PeerURL == peerURL && !p.w.cut(other.m, m) {
				dial = cluster.Dial{Instance: m.p.flow.Self().Instance}
			}
		}
		if s.Dialled == nil {
			s.Dialled = map[string]cluster.Dial{}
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
	for _, url := range slices.Concat(p.settings.Servers, p.settings.InitialServers) {
		add(url)
	}
	if self.Etcd.Quorum {
		return urls
	}
	for _, caller := range p.near.Callers {
		add(caller.Card.SupervisorURL)
	}
	for _, claim := range p.claims {
		add(claim.From)
	}
	for _, s := range p.near.Sightings {
		for _, h := range s.Heard {
			add(h.Card.SupervisorURL)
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
			m.p.near = cluster.Neighbours{Claims: m.p.claims, Sightings: m.p.near.Sightings[:0], Callers: m.p.near.Callers[:0]}
		}
	}
	for i, m := range w.machines {
		if calls[i] == nil {
			continue
		}
		p, self := m.p, m.p.flow.Self()
		p.near.Surveyed = true
		for _, url := range calls[i] {
			s := p.hello(url, cluster.Hello{})
			if p.near.Sightings = append(p.near.Sightings, s); s.Answered() {
				other := p.reach(url)
				other.near.Callers = append(other.near.Callers, cluster.Heard{Card: self.Card})
			}
		}
		w.claim(p, self)
	}
	for _, m := range w.machines {
		for i := 0; m.p != nil && i < len(m.p.near.Sightings); i++ {
			if s := &m.p.near.Sightings[i]; s.Answered() && (m.p.etcd == nil || m.p.etcd.follows == nil) {
				s.Heard = slices.Clone(m.p.reach(s.URL).near.Callers)
			}
		}
	}
}

func (w *world) claim(p *process, self cluster.Self) {
	claim := cluster.Claim{ClusterID: self.ClusterID, From: self.SupervisorURL}
	for _, listed := range self.Members {
		for _, m := range w.machines {
			if m == p.m || m.endpoints.SupervisorURL != listed.SupervisorURL || w.cut(p.m, m) {
				continue
			}
			if m.claimable = true; m.p != nil && !p.trusts(m.p) && !slices.Contains(m.p.claims, claim) {
				m.p.claims = append(m.p.claims, claim)
				m.p.near.Claims = m.p.claims
			}
		}
	}
}

func (p *process) Neighbours() cluster.Neighbours { return p.near }

func (p *process) Greet(_ context.Context, urls []string) (greetings []cluster.Greeting) {
	for _, url := range urls {
		g := cluster.Greeting{URL: url, Fault: refused}
		if other := p.reach(url); other == p {
			g.Fault, g.Self = nil, true
		} else if other != nil && !p.w.fault(0.05) {
			self := other.flow.Self()
			g.Fault, g.Card, g.InitialServers = nil, self.Card, other.settings.InitialServers
			if g.MayFound = self.MayFound && len(other.claims) == 0; self.Phase.IsMember() || self.Phase == cluster.PhaseJoining {
				g.Trust, g.Members = other.m.disk.trust, self.Members
			}
		}
		greetings = append(greetings, g)
	}
	return greetings
}

func (p *process) Survey(_ context.Context, hellos map[string]cluster.Hello) map[string]cluster.Sighting {
	sightings := make(map[string]cluster.Sighting, len(hellos))
	for url, h := range hellos {
		sightings[url] = p.hello(url, h)
	}
	return sightings
}

func (p *process) Ask(ctx context.Context, req cluster.Request) cluster.Answer {
	if p.w.fault(0.1) {
		p.w.late = append(p.w.late, req)
	}
	return p.w.serve(ctx, p, req)
}

func (p *process) Send(ctx context.Context, url string, req cluster.Request) cluster.Answer {
	if other := p.reach(url); p.trusts(other) {
		if answer := other.leader.Submit(ctx, req); !other.dead && !p.w.fault(0.08) {
			return answer
		}
	}
	return cluster.Unknown(refused)
}

func (w *world) serve(ctx context.Context, p *process, req cluster.Request) cluster.Answer {
	w.serving = &req
	defer func() { w.serving = nil }()
	return p.leader.Submit(ctx, req)
}

// step runs a process's loops for a while.
func (p *process) step(most int) {
	w, ctx := p.w, context.Background()
	for range most {
		d := p.flow.Step(ctx)
		if p.dead {
			return
		}
		p.narrate(d)
		if d.Act == joinflow.ActIdle || d.Act == joinflow.ActRetry {
			break
		}
	}
	p.leader.Tick(ctx)
	select {
	case v := <-p.verdict:
		p.verdict = nil
		if w.telling {
			w.tell(p.m, "verdict: %s", describe(v.Message, v.Refusal))
		}
	default:
	}
}

func describe(message string, refusal *cluster.Problem) string {
	if refusal != nil {
		return fmt.Sprintf("%s: %s", refusal.Reason, refusal.Message)
	}
	return message
}

func (p *process) narrate(d joinflow.Decision) {
	if !p.w.telling {
		return
	}
	if d.Event != "" {
		p.w.tell(p.m, "%s: %s", d.Save.Phase, d.Event)
	}
	switch d.Act {
	case joinflow.ActIdle, joinflow.ActRetry:
		if d.Problem != nil && d.Problem.Reason != p.told {
			p.told = d.Problem.Reason
			p.w.tell(p.m, "waits: %s", describe("", d.Problem))
		}
	case joinflow.ActNone, joinflow.ActGreet, joinflow.ActAsk:
	default:
		p.w.tell(p.m, "%s", d.Act)
	}
}

package sim

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
	"github.com/etcdsupervisor/etcd-supervisor/internal/leader"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

var (
	errCrashed  = errors.New("the process has crashed")
	errDiskFull = problem.OfFullDisk("no space left on device")
)

type disk struct {
	record *joinflow.StateFile
	// trust names the CA.
	trust cluster.Trust
	data  *data
	// built is what a recovery has made aside.
	built *data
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
	// misconfigured makes etcd crash at every start, on sound data.
	misconfigured bool
	// banned means that an operator was told that it stays out.
	banned bool
	// claimable means that, at the last tick, a member listed it and could call.
	claimable bool
	// forced is the data that an operator has given up with --force.
	forced *data
	copyOf *machine
	// blindTo is one more machine that it cannot talk to.
	blindTo *machine
	// farewell is the last request to remove it for good.
	farewell wire.Request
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
	leader    *leader.Runner
	etcd      *etcd
	exit      *cluster.Exit
	dead      bool
	claims    []wire.Claim
	near      wire.PeerView
	verdict   <-chan joinflow.Verdict
	told      problem.Reason
}

func (w *world) start(m *machine) {
	if m.p != nil || m.destroyed {
		return
	}
	p := &process{w: w, m: m, endpoints: m.endpoints, settings: m.settings}
	m.p = p
	var record joinflow.StateFile
	if m.disk.record != nil {
		record = *m.disk.record
	} else {
		traces := joinflow.Traces{Used: m.disk.trust != nil || m.disk.setAside, Members: p.StoredMembers()}
		traces.Data, _ = p.Inspect()
		record = joinflow.Derive(cluster.NodeID(w.newID().String()), m.name, traces)
	}
	now := func() time.Time { return w.now }
	p.flow = joinflow.New(joinflow.Config{
		File: record, Stored: m.disk.record != nil, Settings: m.settings, NodeIP: m.ip,
		Card: wire.NodeStatus{Instance: cluster.Instance(w.newID().String()), Endpoints: m.endpoints},
		Disk: p, Etcd: p, Peers: p, Now: now, NewID: w.newID, Changed: func() {}, Log: zerolog.Nop(),
	})
	p.leader = p.newLeader()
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

func (p *process) Save(r joinflow.StateFile) error {
	return p.durably(true, func() {
		// Only the first record of a recovery makes it the latest. Another node may
		// have recovered again before this one has finished.
		installing := p.m.disk.record != nil && p.m.disk.record.Install != ""
		p.m.disk.record = &r
		if r.Install != "" && !installing && p.m.disk.built != nil {
			p.w.recovered = p.m.disk.built.group
		}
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

func (p *process) StoredMembers() cluster.Members {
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
		if d := p.m.disk.data; d != nil && !d.corrupt && p.m.misconfigured && strings.HasSuffix(aside.Name, "-damaged") && !d.rolledBack {
			p.w.broken("S8: %s takes crashes on sound data for damage", p.m.name)
		}
		p.m.disk.data, p.m.disk.setAside = nil, true
		if aside.Trust {
			p.m.disk.trust = nil
		}
	})
}

func (p *process) Purge() error { return p.SetAside(joinflow.SetAside{Trust: true}) }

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
	p.tickLeader(ctx)
	select {
	case v := <-p.verdict:
		p.verdict = nil
		if w.telling {
			w.tell(p.m, "verdict: %s", describe(v.Message, v.Refusal))
		}
	default:
	}
}

func describe(message string, refusal *problem.Problem) string {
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
		p.w.tell(p.m, "%s: %s", p.m.disk.record.Phase, d.Event)
	}
	switch d.Act {
	case joinflow.ActIdle, joinflow.ActRetry:
		if d.Problem != nil && d.Problem.Reason != p.told {
			p.told = d.Problem.Reason
			p.w.tell(p.m, "waits: %s", describe("", d.Problem))
		}
	case joinflow.ActNone, joinflow.ActHandshake, joinflow.ActAsk:
	default:
		p.w.tell(p.m, "%s", d.Act)
	}
}

package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const maxMachines = 8

// foundingWait spans two rounds of calls. The default would leave a schedule few
// rounds for anything else.
const foundingWait = 500 * time.Millisecond

type world struct {
	rand     *rand.Rand
	now      time.Time
	tick     int
	machines []*machine
	groups   []*raftGroup
	// faulty turns on the faults inside calls.
	faulty bool
	// late are requests that the network will deliver again.
	late    []wire.Request
	serving *wire.Request
	// removable is, by actor, who was listed when a `member remove` ran.
	removable map[string]cluster.Members

	addresses, births int
	// recordsLost means that a removal may fairly count as an eviction.
	recordsLost bool
	// relocated means that the join settings may lead nowhere.
	relocated bool
	copied    *machine
	// copiedAt and disturbedAt are ticks.
	copiedAt, disturbedAt int

	// recovered is the newest group that a recovery has committed to.
	recovered *raftGroup

	violation, exemption string
	telling              bool
	story                []string
}

func newWorld(seed uint64, telling bool) *world {
	return &world{rand: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), removable: map[string]cluster.Members{}, telling: telling}
}

func (w *world) newID() cluster.ID { return cluster.ID(w.rand.Uint64() | 1) }

func (w *world) chance(p float64) bool { return w.rand.Float64() < p }

func (w *world) fault(p float64) bool { return w.faulty && w.chance(p) }

func (w *world) tell(m *machine, format string, args ...any) {
	if w.telling {
		name := m.name
		if m.copyOf != nil {
			name += "'"
		}
		w.story = append(w.story, name+": "+fmt.Sprintf(format, args...))
	}
}

func (w *world) add(name string) *machine {
	m := &machine{name: name, token: joinflow.BareToken}
	w.place(m)
	w.machines = append(w.machines, m)
	return m
}

// define makes machines a, b, … that found in one of the two ways.
func (w *world) define(count int, equals bool) {
	var urls []string
	for i := range count {
		urls = append(urls, w.add(string(rune('a'+i))).endpoints.SupervisorURL)
	}
	for i, m := range w.machines {
		m.settings.FoundingWait = foundingWait
		switch {
		case equals:
			m.settings.InitialServers = urls
		case i == 0:
			m.settings.ClusterInit = true
		default:
			m.settings.Servers = urls[:1]
		}
	}
}

// round lets a quarter of a second pass.
func (w *world) round() {
	w.tick++
	w.now = w.now.Add(250 * time.Millisecond)
	w.raftTick()
	w.probe()
	first := w.rand.IntN(len(w.machines))
	if !w.faulty {
		first = 0
	}
	for i := range w.machines {
		m, most := w.machines[(first+i)%len(w.machines)], 12
		if w.fault(0.3) {
			most = w.rand.IntN(4)
		}
		if w.beginStep(); m.p != nil && !w.over() {
			m.p.step(most)
		}
	}
	w.noteDisturbance()
}

func (w *world) noteDisturbance() {
	if slices.ContainsFunc(w.machines, func(m *machine) bool { return m.p == nil && !m.destroyed || m.side != 0 || m.blindTo != nil }) {
		w.disturbedAt = w.tick
	}
}

func (w *world) beginStep() {
	for _, g := range w.groups {
		g.committedAtStep = len(g.log) - 1
	}
}

// The faults and commands that a schedule or a story can pick.

func (w *world) write() {
	for _, g := range w.groups {
		if w.hasQuorum(g) {
			w.commit(g, g.now())
		}
	}
}

func (w *world) wipe(m *machine) {
	w.crash(m)
	w.tell(m, "is wiped")
	m.disk, m.banned = disk{}, false
}

func (w *world) move(m *machine) {
	w.crash(m)
	w.place(m)
	w.tell(m, "moves to %s", m.ip)
	w.relocated = true
}

func (w *world) swap(a, b *machine) {
	w.crash(a)
	w.crash(b)
	w.tell(a, "swaps addresses with %s", b.name)
	a.ip, a.endpoints, b.ip, b.endpoints = b.ip, b.endpoints, a.ip, a.endpoints
	w.relocated = true
}

func (w *world) clone(m *machine) *machine {
	c := w.add(m.name)
	c.disk, c.settings, c.token, c.copyOf = m.disk.copied(), m.settings, m.token, m
	w.copied, w.copiedAt = c, w.tick
	w.tell(m, "is copied")
	return c
}

func (w *world) remove(through, m *machine) {
	w.beginStep()
	req := wire.Request{Op: wire.OpFind, From: through.p.flow.Self().NodeStatus, Target: m.name, Force: true, Actor: fmt.Sprint("operator ", len(w.removable))}
	w.removable[req.Actor] = w.live().now().members
	answer := w.serve(context.Background(), through.p, req)
	if answer.Problem == nil {
		req.Op, req.Found = wire.OpRemove, answer.Member
		m.farewell, w.late = req, append(w.late, req)
		answer = w.serve(context.Background(), through.p, req)
	}
	w.tell(through, "member remove %s: %s", m.name, describe(string(answer.Outcome), answer.Problem))
	if r := m.disk.record; answer.Outcome == wire.OutcomeRemoved && r != nil && r.NodeID == answer.Member.NodeID && !m.commanded() && r.Phase != cluster.PhaseDiscovering {
		m.banned = r.MemberID == answer.Member.ID || r.Former == answer.Member.ID
	}
}

func (w *world) command(m *machine, intent joinflow.Intent) {
	if m.p != nil && m.p.verdict == nil {
		w.tell(m, "is told: %s", intent)
		m.p.verdict, _ = m.p.flow.Submit(joinflow.Command{Intent: intent, Actor: "operator"})
		m.banned = m.banned && intent != joinflow.IntentRejoin
	}
}

// harm destroys something that the cluster can do without.
func (w *world) harm(m *machine) {
	d := m.disk.data
	switch kind := w.rand.IntN(8); {
	case kind < 2:
		w.wipe(m)
	case kind == 2 && len(w.machines) < maxMachines-1:
		w.wipe(m)
		m.destroyed, w.relocated = true, true
		spare := w.add(string(rune('a' + len(w.machines))))
		spare.settings.Servers = w.urlsBut(spare)
	case d == nil:
	case kind == 3:
		w.crash(m)
		w.tell(m, "loses etcd/")
		m.disk.data = nil
	case kind == 4:
		w.crash(m)
		w.tell(m, "loses etcd/ and state.json")
		m.disk.data, m.disk.record, m.banned = nil, nil, false
	case kind == 5 && m.disk.record != nil && m.disk.record.RebuiltAt.IsZero():
		w.tell(m, "is corrupted")
		d.corrupt = true
	case kind == 6 && m.etcd() != nil && m.etcd().follows != nil && m.etcd().follows != m.etcd() && d.group.matched[d.memberID] > 2:
		// It is restarted at once, so that the leader is there to notice.
		w.crash(m)
		w.tell(m, "is rolled back")
		d.index, d.rolledBack = d.group.matched[d.memberID]-1, true
		w.start(m)
	}
}

func (w *world) urlsBut(but *machine) (urls []string) {
	for _, m := range w.machines {
		if m != but && !m.destroyed {
			urls = append(urls, m.endpoints.SupervisorURL)
		}
	}
	return urls
}

// disturb injects one fault, or mends one.
func (w *world) disturb() {
	m, other, g := w.machines[w.rand.IntN(len(w.machines))], w.machines[w.rand.IntN(len(w.machines))], w.live()
	member := m.disk.record != nil && m.disk.record.Phase.IsMember() && m.disk.data != nil
	switch kind := w.rand.IntN(24); {
	case m.destroyed:
	case kind < 3:
		w.crash(m)
	case kind == 3 && m != other:
		m.blindTo = other
		w.tell(m, "cannot reach %s", other.name)
	case kind < 5:
		m.side = 1 - m.side
		w.tell(m, "is on side %d of the network", m.side)
	case kind == 5:
		for _, m := range w.machines {
			m.side, m.blindTo, m.full = 0, nil, false
		}
	case kind < 11 && w.tolerates(m):
		w.harm(m)
	case kind == 11 && member && w.chance(0.5):
		m.misconfigured = !m.misconfigured
		w.tell(m, "has a setting on which etcd crashes: %v", m.misconfigured)
	case kind == 11 && m.etcd() != nil:
		m.p.exited(cluster.ExitEnvironment)
	case kind == 12:
		m.full = !m.full
		w.tell(m, "has a full disk: %v", m.full)
	case kind == 13:
		m.slow = !m.slow
	case kind == 14 && member && w.copied == nil && !m.disk.data.corrupt:
		w.crash(m)
		w.tell(m, "loses state.json")
		m.disk.record, m.banned = nil, false
	case kind == 15 && g != nil && w.copied == nil:
		for _, each := range w.machines {
			if each == m || w.tick%3 == 0 {
				w.move(each)
			}
		}
	case kind == 23 && g != nil && w.copied == nil && !other.destroyed:
		w.swap(m, other)
	case kind == 16 && member && w.copied == nil && m.etcd() != nil && m.etcd().follows != nil && !m.disk.data.rolledBack && !m.disk.data.corrupt:
		w.clone(m)
	case kind == 17 && g != nil && w.hasQuorum(g) && w.chance(0.5):
		w.tell(m, "a client deletes the records")
		w.recordsLost = true
		w.commit(g, withRecords(*g.now(), nil))
	case kind == 17 && g != nil:
		w.tell(m, "the database is full: %v", !g.noSpace)
		g.noSpace, w.recordsLost = !g.noSpace, true
	case kind < 20 && other.p != nil && len(w.late) > 0:
		w.deliverLate(other, w.late[w.rand.IntN(len(w.late))])
	case w.copied != nil || g == nil:
	case kind == 20 && other.p != nil:
		w.remove(other, m)
		w.relocated = true
	case kind == 21 && member:
		w.command(m, joinflow.IntentLeave)
		w.relocated = true
	case kind == 22:
		w.command(m, joinflow.IntentRejoin)
	}
}

// heal ends all faults, and does the little that is left to an operator: retire
// one of two copies, point the join settings at living nodes, and take back
// those who were removed.
func (w *world) heal() {
	w.faulty = false
	if c := w.copied; c != nil {
		spare, kept := c, c.copyOf
		if r := c.disk.record; r != nil && w.live().now().members.Has(r.MemberID) && r.MemberID != kept.disk.record.MemberID {
			spare, kept = kept, spare
		}
		w.wipe(spare)
		w.crash(kept)
		spare.destroyed, w.relocated = true, true
	}
	for _, g := range w.groups {
		g.noSpace = false
	}
	for _, m := range w.machines {
		m.misconfigured = false
		if m.side, m.blindTo, m.full, m.slow = 0, nil, false, false; w.relocated {
			w.crash(m)
			m.settings.Servers = w.urlsBut(m)
		}
		w.start(m)
	}
}

// run plays one whole schedule.
func (w *world) run() {
	w.define([]int{3, 3, 3, 4, 5}[w.rand.IntN(5)], w.chance(0.5))
	for _, m := range w.machines[1:] {
		if len(m.settings.Servers) > 0 && w.chance(0.3) {
			m.token = joinflow.FullToken
		}
	}
	// Some schedules disturb the founding, and the others a cluster that stands.
	calm := []int{0, 0, 6, 9}[w.rand.IntN(4)]
	for i := 0; i < calm+22 && !w.over(); i++ {
		w.faulty = i >= calm
		for _, m := range w.machines {
			if !w.fault(0.5) {
				w.start(m)
			}
		}
		if w.round(); w.fault(0.6) {
			w.disturb()
		}
		if w.chance(0.3) {
			w.write()
		}
	}
	if !w.over() {
		w.heal()
		w.settle()
	}
}

// settle demands convergence within a bounded number of rounds.
func (w *world) settle() {
	for i := range 120 {
		if i == 60 {
			w.now = w.now.Add(time.Hour) // A node rebuilds damaged data once an hour.
		}
		for _, m := range w.machines {
			if m.p != nil && m.p.flow.Self().Phase == cluster.PhaseRemoved {
				w.command(m, joinflow.IntentRejoin)
			} else if m.p != nil && w.recovered != nil {
				w.overrule(m)
			}
		}
		w.round()
		if w.over() || w.unconverged() == "" {
			return
		}
	}
	w.broken("no convergence: %s", w.unconverged())
}

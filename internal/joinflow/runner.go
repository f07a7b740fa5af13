package joinflow

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Disk is the data directory. Each change is atomic, durable and safe to repeat.
// An error that is a *cluster.Problem is reported as it is.
type Disk interface {
	Save(StateFile) error
	Credentials() Credentials
	Inspect() (cluster.Data, error)
	// StoredMembers reads the list in etcd's database, if it can.
	StoredMembers() cluster.Members
	CreateTrust() error
	StoreTrust(cluster.Trust) error
	PrepareLog(clusterID, memberID cluster.ID) error
	SetAside(SetAside) error
	Purge() error
	// Install moves what a recovery has built into the empty place of etcd's data.
	Install(folder string) error
	// Measure finds how far the writes in a stopped etcd's log go.
	Measure(context.Context) (cluster.Position, error)
}

// Etcd is the child.
type Etcd interface {
	Status() cluster.EtcdStatus
	CheckPorts(context.Context) *problem.Problem
	Start(found bool) error
	Stop()
}

// Peers are the other supervisors.
type Peers interface {
	PeerView() wire.PeerView
	// Handshake returns one greeting for each URL, or at least one that has Trust.
	Handshake(ctx context.Context, urls []string) []wire.HandshakeResult
	// Ask gets a request to the leader.
	Ask(context.Context, wire.Request) wire.Answer
}

// Config is what a Runner needs.
type Config struct {
	// File is the starting point, and Stored whether it is on disk as it is.
	File   StateFile
	Stored bool
	// Held starts the runner as if after Hold, so that it only serves recoveries.
	Held bool
	// Settings and Card, of which the instance, endpoints and versions are used,
	// are fixed for the life of the process.
	Settings Settings
	Card     wire.NodeStatus
	NodeIP   netip.Addr

	Disk  Disk
	Etcd  Etcd
	Peers Peers
	Now   func() time.Time
	NewID func() cluster.ID
	// Changed is called whenever Self would differ.
	Changed func()
	Log     zerolog.Logger
}

// Runner carries out decisions. Step and Run belong to one goroutine; Self and
// Submit may be called from any.
type Runner struct {
	cfg     Config
	started time.Time

	// These belong to the stepping goroutine.
	record  StateFile
	applied cluster.Members
	stored  bool
	last    outcome
	problem *problem.Problem
	// obstacle is why the leader last did not carry out the recorded intent.
	obstacle  *problem.Problem
	cloned    *problem.Problem
	position  *cluster.Position
	quorumAt  time.Time
	agreement Agreement

	held    atomic.Bool
	mu      sync.Mutex
	self    wire.LocalNode
	pending *pendingCommand
}

// outcome is what one step hands to the next, and to no later one.
type outcome struct {
	did       Act
	greetings []wire.HandshakeResult
	// greetedAt is when the greetings were sent.
	greetedAt time.Time
	answer    *wire.Answer
}

// New returns a Runner that has not done anything yet.
func New(cfg Config) *Runner {
	r := &Runner{cfg: cfg, started: cfg.Now(), record: cfg.File, stored: cfg.Stored}
	if placed := r.record.placed(cfg.Card.PeerURL, cfg.NodeIP); placed.PeerURL != r.record.PeerURL || placed.NodeIP != r.record.NodeIP {
		r.record, r.stored = placed, false
	}
	if r.record.unsettled(cfg.Card.PeerURL, cfg.NodeIP) {
		r.applied = cfg.Disk.StoredMembers()
	}
	r.held.Store(cfg.Held)
	r.self = r.describe(r.record.Members)
	return r
}

// Self returns what the node currently is.
func (r *Runner) Self() wire.LocalNode {
	r.mu.Lock()
	self := r.self
	r.mu.Unlock()
	self.Etcd = r.cfg.Etcd.Status().EtcdSummary
	return self
}

// Step observes, decides, records and acts, once. It returns the decision as it
// was carried out: a failure turns its act into ActRetry.
func (r *Runner) Step(ctx context.Context) Decision {
	o, err := r.observe(ctx)
	var d Decision
	if err == nil {
		d = Decide(r.record, o)
		err = r.carryOut(ctx, d, o)
	}
	if err != nil {
		d = retry(problem.Of(err, problem.EtcdFailed))
		r.problem = d.Problem
		d.Failed, d.Verdict = true, &Verdict{Refusal: d.Problem}
	}
	r.publish(o)
	if d.Verdict != nil {
		r.conclude(o.Command, *d.Verdict)
	}
	return d
}

func (r *Runner) observe(ctx context.Context) (o Observation, err error) {
	now := r.cfg.Now()
	o = Observation{
		Now: now, Uptime: now.Sub(r.started), Settings: r.cfg.Settings, Self: r.card(), NodeIP: r.cfg.NodeIP, Applied: r.applied, Has: r.cfg.Disk.Credentials(),
		Etcd: r.cfg.Etcd.Status(), Peers: r.cfg.Peers.PeerView(), Spare: r.cfg.NewID(),
		Did: r.last.did, Handshakes: r.last.greetings, Answer: r.last.answer, Command: r.command(), Cloned: r.cloned,
		Position: r.position,
	}
	o.Held = r.held.Load() // Read after the command, which Hold submits last.
	if o.Did == ActHandshake && len(o.Settings.InitialServers) > 0 {
		r.agreement = r.agreement.after(o, r.last.greetedAt)
	}
	o.Agreement = r.agreement
	r.last = outcome{}
	if o.Etcd.Quorum {
		r.quorumAt = now
	}
	if o.Etcd.State == cluster.EtcdStopped && !blind(r.record, o) {
		if r.record.Phase != cluster.PhaseRemoved && r.cloned == nil {
			o.Ports = r.cfg.Etcd.CheckPorts(ctx)
		}
		o.Data, err = r.cfg.Disk.Inspect()
	}
	return o, err
}

func (r *Runner) carryOut(ctx context.Context, d Decision, o Observation) error {
	if d.Save != nil {
		if err := r.save(*d.Save, d.Event, o); err != nil {
			return err
		}
	} else if !r.stored && !o.Held {
		// A member runs on without it, since its record can be derived again.
		if err := r.save(r.record, "", o); err != nil && !r.record.Phase.IsMember() {
			return err
		}
	}
	if d.Save != nil && d.Act != ActNone || d.Act == ActHandshake {
		r.publish(o) // Whoever the act reaches may call back, and must find the new record.
	}
	if err := r.act(ctx, d); err != nil {
		return err
	}
	if d.Act != ActAsk && d.Act != ActHandshake && d.Act != ActMeasure && (d.Act != ActNone || d.Event != "") {
		r.problem = d.Problem
	}
	if d.Problem != nil && d.Problem.Reason == problem.Cloned {
		r.cloned = d.Problem
	}
	r.last.did = d.Act
	return nil
}

func (r *Runner) save(next StateFile, event string, o Observation) error {
	if err := next.Check(); err != nil {
		return fmt.Errorf("refusing to save an invalid state.json: %w", err)
	}
	if err := r.cfg.Disk.Save(next); err != nil {
		return err
	}
	previous := r.record
	if r.record, r.stored = next, true; next.NodeID != previous.NodeID || next.MemberID != previous.MemberID || next.Phase == cluster.PhaseRemoved {
		r.cloned, r.position = nil, nil
	}
	if next.Intent != previous.Intent {
		r.obstacle = nil
	}
	if event != "" {
		actor := previous.Actor
		if o.Command != nil {
			actor = o.Command.Actor
		}
		action := "become-" + string(next.Phase)
		if next.Phase == previous.Phase && next.MemberID == previous.MemberID {
			action = "update-state"
		}
		r.audit(action, actor).Msg(event)
	}
	return nil
}

func (r *Runner) audit(action, actor string) *zerolog.Event {
	if actor == "" {
		actor = r.record.Name
	}
	event := logging.Audit(r.cfg.Log, action, actor, r.record.Name, logging.Done)
	if r.record.MemberID != 0 {
		event.Stringer("cluster", r.record.ClusterID).Stringer("member", r.record.MemberID)
	}
	return event
}

func (r *Runner) act(ctx context.Context, d Decision) error {
	disk := r.cfg.Disk
	switch d.Act {
	case ActHandshake:
		r.last.greetedAt = r.cfg.Now()
		r.last.greetings = r.cfg.Peers.Handshake(ctx, d.URLs)
	case ActAsk:
		request := wire.Request{Op: d.Op, From: r.Self().NodeStatus, Former: r.record.Former, Actor: r.record.Actor}
		r.last.answer = new(r.cfg.Peers.Ask(ctx, request))
		if d.Op == wire.OpLeave || d.Op == wire.OpRetire {
			r.obstacle = r.last.answer.Problem
		}
	case ActCreateTrust:
		return disk.CreateTrust()
	case ActStoreTrust:
		defer r.cfg.Changed() // The prober can begin.
		return disk.StoreTrust(d.Trust)
	case ActPrepareLog:
		return disk.PrepareLog(r.record.ClusterID, r.record.MemberID)
	case ActFound, ActStart:
		return r.cfg.Etcd.Start(d.Act == ActFound)
	case ActStop:
		r.cfg.Etcd.Stop()
	case ActSetAside:
		data, _ := disk.Inspect()
		if err := disk.SetAside(*r.record.SetAside); err != nil || !data.Present {
			return err
		}
		r.audit("set-aside", "").Msg("moved etcd's data to set-aside/" + r.record.SetAside.Name)
	case ActPurge:
		return disk.Purge()
	case ActInstall:
		defer r.cfg.Changed()
		return disk.Install(r.record.Install)
	case ActMeasure:
		position, err := disk.Measure(ctx)
		if err != nil {
			return unmeasured(r.record, err)
		}
		r.position = &position
	case ActNone, ActIdle, ActRetry:
	}
	return nil
}

func (r *Runner) card() wire.NodeStatus {
	c, rec := r.cfg.Card, r.record
	c.NodeID, c.Name, c.Phase, c.ClusterID, c.MemberID = rec.NodeID, rec.Name, rec.Phase, rec.ClusterID, rec.MemberID
	c.AddressChanged = rec.unsettled(c.PeerURL, r.cfg.NodeIP) || r.cloned != nil
	c.Leaving = rec.Intent.leaves()
	if !r.stored && rec.Phase == cluster.PhaseDiscovering {
		c.Phase = cluster.PhaseStarting
	}
	return c
}

func (r *Runner) describe(members cluster.Members) wire.LocalNode {
	rec := r.record
	self := wire.LocalNode{
		NodeStatus: r.card(), Members: members, ObservedAt: rec.ObservedAt, Problem: r.problem, Pending: pendingProblem(rec, r.obstacle),
		History: rec.History, Contacts: rec.Contacts, Uninformed: rec.Uninformed, VoterSince: rec.VoterSince, Cloned: r.cloned != nil,
	}
	if r.quorumAt.After(self.ObservedAt) {
		self.ObservedAt = r.quorumAt
	}
	return self
}

func (r *Runner) publish(o Observation) {
	next := r.describe(Known(r.record, o))
	next.MayFound = !o.Held && MayFound(r.record, o)
	r.mu.Lock()
	changed := !sameSelf(r.self, next)
	r.self = next
	r.mu.Unlock()
	if changed {
		r.cfg.Changed()
	}
}

// sameSelf ignores the problem, which may differ from one attempt to the next: an
// event for it would wake the loop and defeat its backoff. The log and systemd
// get it with the next second's pulse.
func sameSelf(a, b wire.LocalNode) bool {
	return a.NodeStatus == b.NodeStatus && a.MayFound == b.MayFound && a.History.Head() == b.History.Head() && slices.Equal(a.Members, b.Members)
}

package leader

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Etcd is the child. After any error the outcome is unknown.
type Etcd interface {
	Status() cluster.EtcdStatus
	View(ctx context.Context, about cluster.ID) (cluster.View, error)
	Change(context.Context, cluster.Change) error
	Record(context.Context, cluster.MemberRecord) error
	Forget(context.Context, cluster.ID) error
}

// Peers are the other supervisors.
type Peers interface {
	PeerView() wire.PeerView
	// PingAll sends each hello to its URL, this node's own included.
	PingAll(context.Context, map[string]wire.Ping) map[string]wire.ProbeResult
	Send(ctx context.Context, url string, req wire.Request) wire.Answer
}

// Config is what a Runner needs.
type Config struct {
	Store  *Store
	Policy Policy
	Self   func() wire.LocalNode
	Etcd   Etcd
	Peers  Peers
	// Now must be monotonic.
	Now func() time.Time
	Log zerolog.Logger
}

// maxRounds bounds the steps for one request; an honest one needs under ten.
const maxRounds = 32

// Runner carries out decisions, on whichever node leads.
type Runner struct {
	*Store
	cfg Config
	// turn is held for the rounds of one request, and guards memory.
	turn   chan struct{}
	memory memory
}

// New returns a Runner.
func New(cfg Config) *Runner {
	return &Runner{Store: cfg.Store, cfg: cfg, turn: make(chan struct{}, 1), memory: newMemory()}
}

// Submit answers a request, here or by passing it towards the leader.
func (r *Runner) Submit(ctx context.Context, req wire.Request) wire.Answer {
	self, status := r.cfg.Self(), r.cfg.Etcd.Status()
	if req.From.ClusterID != self.ClusterID {
		return wire.Unknown(problem.New(problem.ClusterMismatch, "%s belongs to cluster %s, and %s to cluster %s",
			self.Name, self.ClusterID, req.From.Name, req.From.ClusterID))
	}
	// Its own problem may quote the node that asks, which would then quote it in turn.
	if req.Hops > 0 && !self.Phase.IsMember() {
		return wire.Unknown(problem.New(problem.NoQuorum, "the request was passed to %s, which is not a member now", self.Name).
			Hintf("an election takes a second or two"))
	}
	leader := status.Leader
	if status.Leading() && self.Phase.IsMember() {
		var answer *wire.Answer
		if answer, leader = r.lead(ctx, &req); answer != nil {
			return *answer
		}
	}
	near := r.cfg.Peers.PeerView()
	url := route(req, self, leader, near)
	switch {
	case url == "" && req.Hops == 0 && self.Phase == cluster.PhaseJoining:
		return wire.Unknown(nobodyAnswers(self, near))
	case url == "":
		return wire.Unknown(health.WhyNotServing(health.Facts{Self: self, Etcd: status, Peers: near}))
	}
	req.Hops++
	answer := r.cfg.Peers.Send(ctx, url, req)
	if answer.Problem != nil && req.Hops == 1 && self.Phase == cluster.PhaseJoining {
		answer.Problem = answer.Problem.From(url)
	}
	return answer
}

// Tick takes the steps that nobody asks for. It is cheap when there are none.
func (r *Runner) Tick(ctx context.Context) {
	select {
	case r.turn <- struct{}{}:
	default:
		return
	}
	status := r.cfg.Etcd.Status()
	due := status.Leading() && status.Serving() && r.cfg.Self().Phase.IsMember() && Tend(r.observe(cluster.View{EtcdStatus: status})) != Decision{}
	if status.Serving() {
		r.memory.flush(r.cfg.Now(), status, func(record cluster.MemberRecord) error { return r.cfg.Etcd.Record(ctx, record) })
	}
	<-r.turn
	if due {
		r.lead(ctx, nil)
	}
}

// lead runs rounds for a request, or for none. Without an answer it returns the
// member that leads instead of this one.
func (r *Runner) lead(ctx context.Context, req *wire.Request) (*wire.Answer, cluster.ID) {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return new(wire.Unknown(problem.New(problem.CatchingUp, "the leader is busy with other changes"))), 0
	}
	var surveyed *Survey
	var basis cluster.Members
	for range maxRounds {
		view, err := r.cfg.Etcd.View(ctx, subject(req))
		if err != nil {
			return new(r.failed(err)), 0
		} else if !view.Leading() {
			return nil, view.Leader
		}
		o := r.observe(view)
		if o.View.Members.SameInRaft(basis) {
			o.Survey = surveyed
		}
		var d Decision
		if req == nil {
			d = Tend(o)
		} else {
			d = Decide(*req, o)
		}
		switch {
		case d.Answer != nil:
			r.auditRefusal(req, d.Answer)
			return d.Answer, 0
		case d.Survey:
			surveyed, basis = r.survey(ctx, req, o), o.View.Members
		case d.Record != nil:
			if req != nil && !o.View.Members.Has(d.Record.MemberID) {
				logging.Audit(r.cfg.Log, "member-remove", r.actor(req), d.Record.Name, logging.Done).Msg("a node that was already evicted now stays out")
			}
			r.memory.wrote(*d.Record, r.cfg.Etcd.Record(ctx, *d.Record), r.cfg.Now())
		case d.Forget != 0:
			if r.cfg.Etcd.Forget(ctx, d.Forget) != nil {
				return nil, 0
			}
			r.memory.forgot(d.Forget)
		case d.Change != "":
			if err := r.change(ctx, req, d, view); err != nil {
				return new(r.failed(err)), 0
			}
			surveyed = nil
		default:
			return nil, 0
		}
	}
	return new(wire.Unknown(problem.New(problem.CatchingUp, "the member list keeps changing"))), 0
}

// subject is the member ID that a request is about, if it names one.
func subject(req *wire.Request) (id cluster.ID) {
	switch {
	case req == nil:
	case req.Op == wire.OpFind:
		_ = id.UnmarshalText([]byte(req.Target))
	case req.Op == wire.OpRemove:
		id = req.Found.ID
	default:
		id = req.From.MemberID
	}
	return id
}

func (r *Runner) observe(view cluster.View) Observation {
	self, near := r.cfg.Self(), r.cfg.Peers.PeerView()
	near.Callers = append(slices.Clip(near.Callers), wire.LastSeen{Node: self.NodeStatus})
	view.Members = near.Fill(view.Members, view.ClusterID, self.Members)
	silent := r.memory.listen(r.cfg.Now(), view, near)
	view.Records = r.memory.overlay(view.Records)
	return Observation{Policy: r.cfg.Policy, Self: self.NodeStatus, View: view, Silent: silent}
}

// survey calls every member. For a newcomer it also has both sides try each
// other's peer ports.
func (r *Runner) survey(ctx context.Context, req *wire.Request, o Observation) *Survey {
	toMember, toNewcomer := wire.Ping{Confirm: true}, wire.Ping{}
	admitting := req != nil && req.Op == wire.OpAdmit
	if admitting {
		toMember.Dial = []string{req.From.PeerURL}
	}
	urlOf := func(m cluster.Member) string {
		if req != nil && req.From.SpeaksFor(o.View.ClusterID, m.ID) && req.From.PeerURL == m.PeerURL {
			return req.From.SupervisorURL
		}
		return m.SupervisorURL
	}
	hellos := map[string]wire.Ping{}
	for _, m := range o.View.Members {
		if url := urlOf(m); url != "" {
			hellos[url] = toMember
		}
		if !m.Learner && o.Silent[m.ID] == 0 && admitting && m.PeerURL != req.From.PeerURL {
			toNewcomer.Dial = append(toNewcomer.Dial, m.PeerURL)
		}
	}
	if admitting {
		hellos[req.From.SupervisorURL] = toNewcomer
	}
	replies := r.cfg.Peers.PingAll(ctx, hellos)
	s := &Survey{Members: make(map[cluster.ID]wire.ProbeResult, len(o.View.Members))}
	for _, m := range o.View.Members {
		s.Members[m.ID] = replies[urlOf(m)]
	}
	if admitting {
		s.Newcomer = replies[req.From.SupervisorURL]
	}
	return s
}

func (r *Runner) change(ctx context.Context, req *wire.Request, d Decision, view cluster.View) error {
	err := r.cfg.Etcd.Change(ctx, cluster.Change{Kind: d.Change, Member: d.Member, Term: view.Term, Basis: view.Members})
	message := map[cluster.ChangeKind]string{
		cluster.ChangeAdd: "added a learner", cluster.ChangePromote: "promoted a learner", cluster.ChangeRemove: "removed a member",
		cluster.ChangeAddress: "updated a member's address", cluster.ChangeHandOver: "handed over leadership",
	}[d.Change]
	if err != nil {
		message = "a membership change was not confirmed"
	} else if d.Change == cluster.ChangeAdd {
		// From here on every member must know where to call the newcomer.
		record := d.Member.Record("")
		r.memory.wrote(record, r.cfg.Etcd.Record(ctx, record), r.cfg.Now())
	}
	logging.Audit(r.cfg.Log, "member-"+string(d.Change), r.actor(req), d.Member.Name, logging.OutcomeOf(err)).
		Stringer("member", d.Member.ID).Str("peer", d.Member.PeerURL).Str("why", d.Why).Err(err).Msg(message)
	return err
}

// auditRefusal records a refused `member remove`. A node reports the refusal of
// its own requests itself.
func (r *Runner) auditRefusal(req *wire.Request, a *wire.Answer) {
	if req != nil && (req.Op == wire.OpFind || req.Op == wire.OpRemove) && a.Outcome == wire.OutcomeRefused {
		logging.Audit(r.cfg.Log, "member-remove", req.Actor, req.Target, logging.Refused).Msg(a.Problem.Message)
	}
}

func (r *Runner) actor(req *wire.Request) string {
	if req == nil {
		return r.cfg.Self().Name
	}
	return cmp.Or(req.Actor, req.From.Name)
}

// failed explains a call to etcd that did not succeed.
func (r *Runner) failed(err error) wire.Answer {
	facts := health.Facts{Self: r.cfg.Self(), Etcd: r.cfg.Etcd.Status(), Peers: r.cfg.Peers.PeerView()}
	return wire.Unknown(health.WhyNotServing(facts.ReadFailed(err)))
}

package daemon

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/recovery"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// planLifetime is how long a plan, and its copy of the snapshot, awaits its yes.
const planLifetime = time.Hour

// recoveries takes a restore or a forced quorum from its plan to the join loop.
type recoveries struct {
	*node
	// turn is held while a plan is made or carried out.
	turn    sync.Mutex
	pending *attempt
	// running is told to peers, so that two nodes do not both go ahead.
	running atomic.Bool
}

// attempt is one plan and what has been prepared for it.
type attempt struct {
	action   string
	plan     api.RecoveryPlan
	was      cluster.ID
	workshop *recovery.Staging
	// origin is nil for a forced quorum. trust is set if the CAs change.
	origin *recovery.Origin
	trust  cluster.Trust
}

// Status says what this node has, for a recovery here or elsewhere.
func (r *recoveries) Status(ctx context.Context) wire.RecoveryStatus {
	s, _ := r.status(ctx) // Others need only know that it has no log to offer.
	return s
}

// status also says why the end of the log is unknown, if reading it has failed.
func (r *recoveries) status(ctx context.Context) (_ wire.RecoveryStatus, unread error) {
	self, status := r.flow.Self(), r.etcd.Status()
	s := wire.RecoveryStatus{Node: self.NodeStatus, History: self.History, Recovering: r.running.Load()}
	// The status may be from before the others died.
	view, err := r.etcd.View(ctx, 0)
	if s.Node.Etcd.Quorum = err == nil; err == nil {
		s.Log, s.Members = &cluster.LogEnd{Term: view.Term, Index: view.Applied, Revision: view.Revision}, view.Members
		return s, nil
	}
	data, err := r.disk.Inspect()
	if err != nil || data.MemberID != self.MemberID || data.MemberID == 0 {
		return s, err
	}
	end, err := etcdfile.End(ctx, r.settings.DataDir, status)
	if err == nil {
		s.Log = &end
	}
	return s, err
}

func (r *recoveries) draft(ctx context.Context, rec *attempt) (plan api.RecoveryPlan, _ error) {
	if p := problem.OfUnsetClock(clock.Now()); p != nil {
		return plan, p
	}
	self := r.flow.Self()
	peers := r.peers.PeerView()
	peers.Claims = nil // Anybody can send a claim, so a silent claimant must not count as a missing member.
	urls := wire.MemberURLs(slices.Concat(r.settings.Servers, r.settings.InitialServers), self, peers)
	slices.Sort(urls)
	urls = slices.DeleteFunc(slices.Compact(urls), func(url string) bool { return url == "" || url == self.SupervisorURL })
	s := recovery.Situation{Others: r.peers.RecoveryStatuses(ctx, urls), Offline: r.offline, Now: clock.Now()}
	s.OnPeerPort = r.peers.OnPeerPort(ctx, self.Members.Without(self.MemberID))
	for _, caller := range r.peers.PeerView().Callers {
		if caller.Node.SpeaksFor(self.ClusterID, caller.Node.MemberID) {
			s.Calling = append(s.Calling, caller.Node.MemberID)
		}
	}
	s.Servers = r.settings.Servers
	s.InitialServers = r.settings.InitialServers
	if self.ClusterID == 0 {
		s.SignsOfLife = r.peers.SignsOfLife(ctx, s.Others, r.peerCA(rec))
	}
	data, err := r.disk.Inspect()
	s.HasData = data.Present || err != nil
	own, unread := r.status(ctx)
	s.Self, s.Log = r.flow.Self(), own.Log
	s.Self.Etcd = own.Node.Etcd
	s.Self.AddressChanged = s.Self.AddressChanged || r.offline && r.settings.Elsewhere(ctx, r.network.NodeIP)
	var p *problem.Problem
	if rec.origin != nil {
		plan, p = recovery.PlanRestore(s, *rec.origin)
	} else {
		plan, p = recovery.PlanForce(s)
	}
	if p != nil && p.Reason == problem.DataDamaged && unread != nil && !etcdfile.IsDamage(unread) {
		p = replayProblem(unread) // The plan takes a log that it was not given for a lost one.
	}
	if p != nil {
		return plan, refusal(p)
	}
	return plan, ctx.Err()
}

// peerCA returns the CA that signs the members of the cluster to be, if it has one yet.
func (r *recoveries) peerCA(rec *attempt) *tlsutil.CA {
	authority := r.keys.Authority()
	if restored, err := tlsutil.ParseAuthority(rec.trust); err == nil {
		authority = restored
	}
	if authority == nil {
		return nil
	}
	return authority.Peer
}

// Plan prepares to restore the source or, without one, to force a quorum. It
// changes nothing but recovery/.
func (r *recoveries) Plan(ctx context.Context, source *snapshot.Source, token tlsutil.Token, actor string) (_ api.RecoveryPlan, err error) {
	if !r.turn.TryLock() {
		return api.RecoveryPlan{}, refusal(problem.New(problem.BadRequest, "another recovery is in progress on this node"))
	}
	defer r.turn.Unlock()
	r.drop()
	rec := &attempt{action: "force-quorum", was: r.flow.Self().ClusterID}
	if source != nil {
		rec.action = "snapshot-restore"
	}
	r.pending = rec
	defer func() {
		if err != nil {
			r.drop()
			logging.Audit(r.log, rec.action, actor, r.flow.Self().Name, logging.Refused).Msg(err.Error())
		}
	}()
	if rec.workshop, err = recovery.NewStaging(r.settings.DataDir); err != nil {
		return rec.plan, datadir.Explain("make a folder to work in", err)
	}
	var notes []string
	if source != nil {
		if notes, err = r.receive(ctx, rec, *source, cmp.Or(token, r.keys.Token())); err != nil {
			return rec.plan, err
		}
	}
	if source != nil && source.IfEmpty && rec.was == 0 {
		r.listenForCluster(ctx)
	}
	if rec.plan, err = r.draft(ctx, rec); err != nil {
		return rec.plan, err
	}
	rec.plan.ID, rec.plan.Notes = rec.workshop.Folder, append(notes, rec.plan.Notes...)
	if source != nil {
		rec.plan.IfEmpty, rec.plan.DropLeases = source.IfEmpty, source.DropLeases
	}
	time.AfterFunc(planLifetime, func() { r.Withdraw(rec.plan.ID) })
	return rec.plan, nil
}

// listenForCluster gives a cluster that lists this node's address the time to say so,
// as before a founding. A reinstalled cluster-init node has nobody whom it could ask.
func (r *recoveries) listenForCluster(ctx context.Context) {
	select {
	case <-time.After(time.Until(r.listeningSince.Add(r.settings.FoundingWait))):
	case <-ctx.Done():
	}
}

// receive verifies the snapshot and settles which CAs the new cluster has.
func (r *recoveries) receive(ctx context.Context, rec *attempt, source snapshot.Source, token tlsutil.Token) (notes []string, _ error) {
	v, trust, err := rec.workshop.Receive(ctx, source, token)
	if err != nil {
		return nil, datadir.Explain("copy the snapshot", err)
	}
	rec.origin = &recovery.Origin{Checksum: v.Checksum, ClusterID: v.ClusterID, Revision: v.Revision, IfEmpty: source.IfEmpty}
	notes = recovery.Describe(source, v, r.shared.QuotaBackendBytes, clock.Now())
	switch current := r.keys.Authority(); {
	case trust != nil:
		authority, err := tlsutil.ParseAuthority(trust)
		if err != nil || current != nil && current.CAHash() == authority.CAHash() {
			return notes, err
		}
		if rec.trust = trust; current != nil {
			notes = append(notes, "The snapshot's CAs and token replace this cluster's: certificates from before the snapshot work again, and the present ones stop. --without-keys keeps the present ones.")
		}
	case current == nil:
		notes = append(notes, "No side file gives its CAs, so new ones are made. Applications need new certificates, and a full token must be the new one from `supervisor token show`.")
		if token.IsSet() {
			rec.trust, err = tlsutil.NewTrust(token)
		}
	}
	return notes, err
}

// Withdraw forgets a plan, if it is still the pending one.
func (r *recoveries) Withdraw(id string) {
	r.turn.Lock()
	defer r.turn.Unlock()
	if r.pending != nil && r.pending.plan.ID == id {
		r.drop()
	}
}

// close waits for the work in hand, and forgets what is pending.
func (r *recoveries) close() {
	r.turn.Lock()
	defer r.turn.Unlock()
	r.drop()
}

// drop deletes the pending workshop, unless state.json has committed to it.
func (r *recoveries) drop() {
	if rec := r.pending; rec != nil && rec.workshop != nil && !r.committed(rec.workshop.Folder) {
		rec.workshop.Discard()
	}
	r.pending = nil
}

// Carry carries out the plan that an operator has accepted.
func (r *recoveries) Carry(ctx context.Context, id, actor string, report snapshot.Report) (result api.Recovered, err error) {
	r.turn.Lock()
	defer r.turn.Unlock()
	rec := r.pending
	if rec == nil || rec.plan.ID != id {
		return result, refusal(problem.New(problem.BadRequest, "the plan has expired, or another has taken its place").Hintf("run the command again"))
	}
	r.running.Store(true)
	outcome := logging.Failed
	defer func() {
		r.drop()
		r.running.Store(false)
		if err != nil {
			logging.Audit(r.log, rec.action, actor, r.flow.Self().Name, outcome).Msg(err.Error())
		}
	}()
	// The answer may have taken long, and the loss that it accepted does not grow.
	now, err := r.draft(ctx, rec)
	if err != nil {
		return result, err
	}
	if now.Existing != "" {
		return now.Unneeded(), nil
	}
	if now.Replaces != rec.plan.Replaces {
		return result, refusal(problem.New(problem.BadRequest, "this node's cluster has changed since the plan was made").Hintf("run the command again"))
	}
	s := cluster.Replacement{Of: rec.plan.Replaces, Accepted: rec.plan.Accepted, Node: r.flow.Self().Name}
	if rec.origin != nil {
		s.Snapshot, s.Origin = rec.origin.Checksum, rec.origin.ClusterID
	} else {
		report(api.Progress{Doing: "replaying the log on a copy"})
		stopped, release := r.flow.Hold()
		defer release()
		if err := r.await(stopped); err != nil {
			return result, err
		}
		own, err := rec.workshop.Replay(ctx)
		if err != nil {
			return result, replayProblem(err)
		}
		s.Accepted, now.Served = s.Accepted.Max(own), max(now.Served, own.Revision)
	}
	report(api.Progress{Doing: "building the new cluster"})
	s.At = clock.Now().UTC().Truncate(time.Second)
	s.Start = recovery.FirstRevision(clock.Now(), max(now.Served, rec.plan.Served))
	built, err := rec.workshop.Build(ctx, r.flow.Self().NodeStatus, s.Start, rec.trust)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return result, datadir.Explain("build the new cluster", err)
	}
	if s.By = built.ClusterID; rec.trust != nil && s.Of != 0 && r.keys.Authority() != nil {
		s.MAC = r.keys.Authority().MAC(s)
	}
	next := joinflow.Recovery{Replacement: s, Was: rec.was, MemberID: built.MemberID, Folder: id, Trust: rec.trust != nil, Copy: rec.plan.Copy}
	if r.offline {
		next.Unlogged = joinflow.RecoveryAudit{Action: rec.action, Actor: actor}
	}
	verdict, withdraw := r.flow.Submit(joinflow.Command{Intent: joinflow.IntentRecover, Actor: actor, Recovery: next})
	defer withdraw()
	if err := r.await(verdict); err != nil && r.flow.Self().ClusterID == s.By {
		outcome = logging.Pending
		p := problem.Of(err, problem.EtcdFailed)
		return result, problem.New(p.Reason, "the new cluster %s is recorded, but not in place yet: %s", s.By, p.Message).Because(p.Cause).
			Hintf("fix that; the daemon finishes the job by itself")
	} else if err != nil {
		return result, err
	}
	auditRecovery(r.log, joinflow.RecoveryAudit{Action: rec.action, Actor: actor}, s).Msg("put a new cluster in place")
	result = api.Recovered{ClusterID: s.By, Replaces: s.Of, Revision: s.Start, Better: rec.plan.Better, Notes: rec.plan.Notes}
	result.Changed, result.Message = true, "this node now holds the new cluster "+s.By.String()
	return result, nil
}

func auditRecovery(log zerolog.Logger, deed joinflow.RecoveryAudit, s cluster.Replacement) *zerolog.Event {
	return logging.Audit(log, deed.Action, deed.Actor, s.Node, logging.Done).Stringer("cluster", s.By).Stringer("replaces", s.Of).
		Int64("loss-accepted-to", s.Accepted.Revision).Int64("revision", s.Start)
}

// auditUnlogged puts into the daemon's log what only a command's terminal has seen.
func auditUnlogged(log zerolog.Logger, record joinflow.StateFile) {
	for _, s := range record.History {
		if s.By == record.ClusterID && record.Unlogged != (joinflow.RecoveryAudit{}) {
			auditRecovery(log, record.Unlogged, s).Time("at", s.At).Msg("a command made a new cluster while the daemon was down")
		}
	}
}

func replayProblem(err error) *problem.Problem {
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		return p
	}
	if !etcdfile.IsDamage(err) {
		return problem.New(problem.EtcdFailed, "this node's data could not be read to its end, so it may well be sound").
			Because(datadir.Readable(err.Error())).
			Hintf("fix what the cause names, and try again; a helper process that was killed usually lacked memory")
	}
	return problem.New(problem.DataDamaged, "cannot replay this node's log").Because(err.Error()).
		Hintf("run it on another survivor, or use `supervisor snapshot restore`")
}

// await outlasts a caller that hangs up: the join loop may be about to commit to
// the workshop, which must then not be deleted.
func (r *recoveries) await(verdict <-chan joinflow.Verdict) error {
	select {
	case v := <-verdict:
		if v.Refusal != nil {
			return refusal(v.Refusal)
		}
		return nil
	case <-r.flowEnded:
		return problem.New(problem.EtcdFailed, "the supervisor is stopping").Hintf("after its restart, `supervisor status` shows the old cluster or the new")
	}
}

// committed reports whether state.json names a workshop, or may.
func (r *recoveries) committed(folder string) bool {
	record, err := ReadStateFile(r.settings.DataDir)
	return record.Install == folder || err != nil && !errors.Is(err, fs.ErrNotExist)
}

package recovery

import (
	"fmt"
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// sameRunbook is how long a restore of the same snapshot on another node counts as
// a step of etcd's own procedure, and not as a second restore.
const sameRunbook = time.Hour

// Situation is everything that the plan of a recovery may rest on.
type Situation struct {
	Now  time.Time
	Self wire.LocalNode
	// Log is this node's, if it is readable.
	Log *cluster.LogEnd
	// HasData means that etcd's directory is not known to be empty.
	HasData bool
	// Offline means that the daemon is not running.
	Offline bool
	Others  []wire.RecoveryStatus
	// OnPeerPort are the members at whose peer port an etcd has just answered, and
	// Calling those whose supervisors have lately called this one.
	OnPeerPort, Calling []cluster.ID
	// SignsOfLife are the URLs of nodes that show in some other way that they run a
	// cluster. They are sought only if this node has none, and so knows no members.
	SignsOfLife []string
	// Servers and InitialServers are those settings. The second is sorted.
	Servers, InitialServers []string
}

// Origin is what a plan needs to know of the snapshot to restore.
type Origin struct {
	Checksum  string
	ClusterID cluster.ID
	Revision  int64
	// IfEmpty means that it is restored only where there is no cluster.
	IfEmpty bool
}

// PlanRestore says what restoring a snapshot here would do, or why it must not.
func PlanRestore(s Situation, from Origin) (api.RecoveryPlan, *problem.Problem) {
	if existing := s.existing(); from.IfEmpty && existing != "" {
		return api.RecoveryPlan{Existing: existing}, nil
	}
	if p := s.notChosen(); from.IfEmpty && p != nil {
		return api.RecoveryPlan{}, p
	}
	plan := s.begin()
	if p := s.preempted(plan, from); p != nil {
		return plan, p
	}
	plan.Served = max(plan.Served, from.Revision)
	if s.Self.AddressChanged {
		plan.Replaces, plan.Copy = 0, true
		plan.Notes = append(plan.Notes, "This data directory was last used at another address, so it is taken for a copy.")
	}
	if plan.Replaces == 0 {
		plan.Notes = append(plan.Notes, "It becomes a new cluster of this one node, and replaces no other.")
		if i := slices.IndexFunc(s.Others, func(o wire.RecoveryStatus) bool { return o.Node.Phase.IsMember() }); i >= 0 {
			plan.Notes = append(plan.Notes, fmt.Sprintf("%s belongs to cluster %s, which is not touched and will not follow. To replace that cluster, restore on one of its members.",
				s.Others[i].Node.Name, s.Others[i].Node.ClusterID))
			return plan, nil
		}
		plan.Notes = append(plan.Notes, s.silentServers()...)
		return plan, s.cannotAsk()
	}
	if p := s.cannotTell(); p != nil {
		return plan, p
	}
	if from.ClusterID == plan.Replaces {
		plan.Accepted.Revision = from.Revision
	}
	if s.Log != nil {
		plan.Accepted = plan.Accepted.Max(s.Log.Position())
	}
	for _, o := range s.fellows() {
		if o.Log != nil {
			plan.Accepted = plan.Accepted.Max(o.Log.Position())
		}
	}
	// The others follow within a second, so a restore on each would find no rival.
	if n := len(s.Self.History); n > 0 {
		last := s.Self.History[n-1]
		answers := slices.ContainsFunc(s.fellows(), func(o wire.RecoveryStatus) bool { return o.Node.Name == last.Node })
		if answers && last.By == plan.Replaces && last.Snapshot == from.Checksum && s.Now.Sub(last.At) < sameRunbook {
			return plan, problem.New(problem.Superseded, "%s has just restored this snapshot, and this node has already followed it", last.Node).
				Hintf("a restore is run on one node only; to restore it once more, run the command on %s", last.Node)
		}
	}
	if s.standing() != "" {
		plan.Accepted = cluster.Everything()
		plan.Notes = append(plan.Notes, fmt.Sprintf("It replaces the running cluster %s. Every write that is not in the snapshot is lost, up to the moment that cluster stops.", plan.Replaces),
			s.following())
		return plan, nil
	}
	plan.Notes = append(plan.Notes, fmt.Sprintf("It replaces cluster %s. Every write that is not in the snapshot is lost, up to revision %d.", plan.Replaces, plan.Accepted.Revision))
	plan.Notes = append(plan.Notes, s.missing()...)
	return plan, nil
}

// PlanForce says what forcing a quorum here would do, or why it must not. The
// caller adds this node's own position to Accepted, once it has replayed its log.
func PlanForce(s Situation) (api.RecoveryPlan, *problem.Problem) {
	const instead = "run it on a survivor that has data, or use `supervisor snapshot restore`"
	plan := s.begin()
	switch p := s.preempted(plan, Origin{}); {
	case p != nil:
		return plan, p
	case plan.Copy:
		return plan, problem.New(problem.Cloned, "this data directory is a copy of a running node's").Hintf("run it on the original")
	case !s.Self.Phase.IsMember():
		return plan, problem.New(problem.BadRequest, "this node is in phase %s, and so is no survivor", s.Self.Phase).Hintf(instead)
	case s.standing() != "":
		return plan, problem.New(problem.BadRequest, "the cluster has not lost its quorum: %s", s.standing()).
			Hintf("`supervisor status` says what is wrong; a dead member is dropped with `supervisor member remove`")
	case s.Log == nil:
		return plan, problem.New(problem.DataDamaged, "this node's log or database is lost or unreadable").Hintf(instead)
	case s.Log.Index == 0 || s.Self.Phase == cluster.PhaseLearner && !s.caughtUp():
		return plan, problem.New(problem.CatchingUp, "this node is a learner that never caught up, so it lacks the cluster's data").Hintf(instead)
	}
	if p := s.cannotTell(); p != nil {
		return plan, p
	}
	plan.Accepted.Term = s.Log.Term
	plan.Notes = append(plan.Notes, fmt.Sprintf("A new cluster replaces cluster %s, with all that %s has: the log up to entry %d, and revision %d at most.",
		plan.Replaces, s.Self.Name, s.Log.Index, s.Log.Revision))
	if s.Self.AddressChanged {
		plan.Notes = append(plan.Notes, "This data directory was last used at another address. If it is a copy, the original cluster stops when the two meet.")
	}
	best := *s.Log
	for _, o := range s.fellows() {
		if o.Log == nil {
			plan.Notes = append(plan.Notes, o.Node.Name+" answers, but cannot read its log now. It may be ahead; `supervisor status` there says more.")
			continue
		}
		if !o.Log.After(*s.Log) {
			plan.Notes = append(plan.Notes, o.Node.Name+" answers and is not ahead; it will follow.")
			continue
		}
		plan.Accepted = plan.Accepted.Max(o.Log.Position())
		plan.Notes = append(plan.Notes, fmt.Sprintf("%s is further ahead, at entry %d and revision %d at most. What only it has will be lost.", o.Node.Name, o.Log.Index, o.Log.Revision))
		if o.Log.After(best) {
			best, plan.Better = *o.Log, o.Node.Name
		}
	}
	plan.Notes = append(plan.Notes, s.missing()...)
	if plan.Better != "" {
		plan.Notes = append(plan.Notes, fmt.Sprintf("%s is the better survivor: run `supervisor force-quorum` there instead.", plan.Better))
	}
	return plan, nil
}

// begin settles which cluster is replaced: only one that this node is part of. A
// machine that is no longer listed, or a copy of a running node's disk, makes a safe drill.
func (s Situation) begin() (plan api.RecoveryPlan) {
	plan.Copy = s.Self.Cloned
	for _, start := range s.Self.History {
		plan.Served = max(plan.Served, start.Start)
	}
	if s.Log != nil {
		plan.Served = max(plan.Served, s.Log.Revision)
	}
	for _, o := range s.Others {
		if o.Log != nil {
			plan.Served = max(plan.Served, o.Log.Revision)
		}
		plan.Copy = plan.Copy || o.Node.NodeID == s.Self.NodeID && o.Node.Instance != s.Self.Instance && !o.Node.AddressChanged
	}
	dropped := s.Self.Phase.IsMember() && slices.ContainsFunc(s.fellows(), func(o wire.RecoveryStatus) bool {
		return o.Node.Etcd.Quorum && len(o.Members) > 0 && !o.Members.Has(s.Self.MemberID)
	})
	if !plan.Copy && !dropped && s.Self.Phase != cluster.PhaseRemoved {
		plan.Replaces = s.Self.ClusterID
	}
	if s.Self.History.Replaces(plan.Replaces) {
		plan.Notes = append(plan.Notes, fmt.Sprintf("Cluster %s has already replaced this node's cluster. If it still runs somewhere, this makes a rival to it.", s.Self.History.Head()))
	}
	return plan
}

// preempted reports that the job is already done on another node. etcd's own
// runbook has people restore on every one, which here would make rival clusters.
func (s Situation) preempted(plan api.RecoveryPlan, from Origin) *problem.Problem {
	const hint = "a recovery is run on one node only. Start this node's service, and it follows; if it reports a problem instead, `supervisor rejoin --force` joins that cluster"
	for _, o := range s.Others {
		theirs := o.Node.ClusterID
		switch {
		case o.Node.Instance == s.Self.Instance:
		case o.Recovering:
			return problem.New(problem.Superseded, "a recovery is being carried out on %s at this moment", o.Node.Name).Hintf("run it on one node only")
		case theirs == 0 || theirs == s.Self.ClusterID || theirs != o.History.Head() || o.Node.Phase == cluster.PhaseRemoved:
		case o.History.Replaces(plan.Replaces):
			return problem.New(problem.Superseded, "%s already runs cluster %s, the successor of this node's cluster", o.Node.Name, theirs).Hintf(hint)
		case !s.Self.History.Replaces(theirs) && slices.ContainsFunc(o.History, from.led):
			return problem.New(problem.Superseded, "%s already runs cluster %s, a successor of the snapshot's cluster", o.Node.Name, theirs).Hintf(hint)
		}
	}
	return nil
}

// led reports whether a succession carries on this snapshot's cluster.
func (from Origin) led(s cluster.Replacement) bool {
	return from.Checksum != "" && s.Snapshot == from.Checksum || from.ClusterID != 0 && (s.Origin == from.ClusterID || s.Of == from.ClusterID)
}

// fellows are the other members of this node's cluster that answered.
func (s Situation) fellows() (fellows []wire.RecoveryStatus) {
	for _, o := range s.Others {
		known := slices.ContainsFunc(fellows, func(f wire.RecoveryStatus) bool { return f.Node.NodeID == o.Node.NodeID })
		if o.Node.ClusterID == s.Self.ClusterID && o.Node.Phase.IsMember() && o.Node.NodeID != s.Self.NodeID && !known {
			fellows = append(fellows, o)
		}
	}
	return fellows
}

// standing says why the cluster has a quorum or is about to, if so.
func (s Situation) standing() string {
	voters, running := s.Self.Members.Voters(), 0
	starting := func(e cluster.EtcdSummary) bool {
		return e.State == cluster.EtcdRunning || e.State == cluster.EtcdLoading
	}
	if s.Self.Etcd.Quorum {
		return "this node has one"
	}
	startable := s.Offline && s.Log != nil && !s.Self.History.Replaces(s.Self.ClusterID)
	if voters.Has(s.Self.MemberID) && (starting(s.Self.Etcd) || startable) {
		running++
	}
	for _, o := range s.fellows() {
		if o.Node.Etcd.Quorum {
			return o.Node.Name + " has one"
		}
		if voters.Has(o.Node.MemberID) && starting(o.Node.Etcd) {
			running++
		}
	}
	if running >= cluster.Quorum(len(voters)) {
		return fmt.Sprintf("%d of its %d voters are running or starting", running, len(voters))
	}
	return ""
}

// caughtUp reports whether a learner has ever served: etcd lists its client URL
// once it has applied all that came before its first start.
func (s Situation) caughtUp() bool {
	self, _ := s.Self.Members.Find(s.Self.MemberID)
	return self.ClientURL != ""
}

// FirstRevision returns a revision above every one that was served before.
// Clients such as kube-apiserver serve stale data for ever once it goes back, as
// it would with a fixed bump when a snapshot is restored twice. No cluster takes a
// million writes a second, so the clock's microseconds are ahead of every earlier
// recovery. They also stay below 2^53, which JSON numbers can hold.
func FirstRevision(now time.Time, served int64) int64 {
	const closeCall, slowClock = 100_000, 1_000_000_000
	if now.UnixMicro() > served+closeCall {
		return now.UnixMicro()
	}
	return served + slowClock
}

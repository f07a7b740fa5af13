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

// Situation is everything that the plan of a recovery may rest on.
type Situation struct {
	Now  time.Time
	Self wire.LocalNode
	// Log is where this node's log ends. It is nil if the log is lost, damaged or unread.
	Log *cluster.LogEnd
	// LogReadError is why the log is unread, if nothing shows that it is lost or damaged.
	LogReadError error
	// HasData means that etcd's directory is not known to be empty.
	HasData bool
	// Offline means that the daemon is not running.
	Offline bool

	// Others has an entry for each URL that was asked, whether or not it answered.
	Others []wire.RecoveryStatus
	// OnPeerPort are the members at whose peer port an etcd has just answered.
	OnPeerPort []cluster.ID
	// Calling are the members whose supervisors have lately called this one.
	Calling []cluster.ID
	// SignsOfLife are the URLs of nodes that show in some other way that they run a
	// cluster. They are sought only if this node has none, and so knows no members.
	SignsOfLife []string

	// Servers and InitialServers are those settings. The second is sorted.
	Servers, InitialServers []string
}

// Origin is what a plan needs to know of the snapshot to restore.
type Origin struct {
	Checksum string
	// ClusterID is the cluster that the snapshot was taken from, or zero if it does not say.
	ClusterID cluster.ID
	Revision  int64
	// IfEmpty means that it is restored only where there is no cluster.
	IfEmpty bool
}

// basePlan settles what both kinds of recovery have in common.
//
// A recovery replaces only a cluster that this node is still a part of. So one on a former
// member, or on a copy of a running node's disk, is a drill that cannot touch production.
func (s Situation) basePlan() api.RecoveryPlan {
	plan := api.RecoveryPlan{Copy: s.isCopy(), Served: s.highestRevision()}
	isDrill := plan.Copy || s.wasDropped() || s.Self.Phase == cluster.PhaseRemoved
	if !isDrill {
		plan.Replaces = s.Self.ClusterID
	}
	if s.Self.History.Replaces(plan.Replaces) {
		addNote(&plan, "Cluster %s has already replaced this node's cluster. "+
			"If it still runs somewhere, there will be two clusters.", s.Self.History.Head())
	}
	return plan
}

func addNote(plan *api.RecoveryPlan, format string, args ...any) {
	plan.Notes = append(plan.Notes, fmt.Sprintf(format, args...))
}

// isCopy reports whether this data directory is a copy of that of a running node. Of two
// processes with one node ID, the original is the one whose address has not changed.
func (s Situation) isCopy() bool {
	isOriginal := func(other wire.RecoveryStatus) bool {
		sameDisk := other.Node.NodeID == s.Self.NodeID
		otherProcess := other.Node.Instance != s.Self.Instance
		return sameDisk && otherProcess && !other.Node.AddressChanged
	}
	return s.Self.Cloned || slices.ContainsFunc(s.Others, isOriginal)
}

// wasDropped reports whether this node takes itself for a member, although a quorum has
// just confirmed a member list without it.
func (s Situation) wasDropped() bool {
	listLacksSelf := func(other wire.RecoveryStatus) bool {
		confirmed := other.Node.Etcd.Quorum && len(other.Members) > 0
		return confirmed && !other.Members.Has(s.Self.MemberID)
	}
	return s.Self.Phase.IsMember() && slices.ContainsFunc(s.answeringMembers(), listLacksSelf)
}

// highestRevision is the highest revision that a client may have seen, on any node that
// answered and in any cluster that this node has had.
func (s Situation) highestRevision() int64 {
	var highest int64
	for _, earlier := range s.Self.History {
		highest = max(highest, earlier.Start)
	}
	if s.Log != nil {
		highest = max(highest, s.Log.Revision)
	}
	for _, other := range s.Others {
		if other.Log != nil {
			highest = max(highest, other.Log.Revision)
		}
	}
	return highest
}

// refuseSecondRecovery refuses if another node is doing the job, or has done it. etcd's
// own procedure has people restore on every node, which here would make a cluster of each.
func (s Situation) refuseSecondRecovery(plan api.RecoveryPlan, from Origin) *problem.Problem {
	const hint = "run a recovery on one node only. Start this node's service, and it joins that cluster by itself. " +
		"If it reports a problem instead, run `supervisor rejoin --force`"
	for _, other := range s.Others {
		if other.Node.Instance == s.Self.Instance {
			continue
		}
		if other.Recovering {
			return problem.New(problem.Superseded, "a recovery is being carried out on %s at this moment", other.Node.Name).
				Hintf("run it on one node only")
		}
		if !s.runsAnotherRecoveredCluster(other) {
			continue
		}
		theirs := other.Node.ClusterID
		if other.History.Replaces(plan.Replaces) {
			return problem.New(problem.Superseded,
				"%s already runs cluster %s, the successor of this node's cluster", other.Node.Name, theirs).Hintf(hint)
		}
		// A cluster that this node's own has replaced is no reason to refuse.
		if !s.Self.History.Replaces(theirs) && slices.ContainsFunc(other.History, from.isContinuedBy) {
			return problem.New(problem.Superseded,
				"%s already runs cluster %s, a successor of the snapshot's cluster", other.Node.Name, theirs).Hintf(hint)
		}
	}
	return nil
}

// runsAnotherRecoveredCluster reports whether a node belongs to a cluster that a recovery
// has made, that has not been replaced in turn, and that is not this node's.
func (s Situation) runsAnotherRecoveredCluster(other wire.RecoveryStatus) bool {
	theirs := other.Node.ClusterID
	if theirs == 0 || theirs == s.Self.ClusterID {
		return false
	}
	return theirs == other.History.Head() && other.Node.Phase != cluster.PhaseRemoved
}

// isContinuedBy reports whether an earlier recovery restored this very snapshot, or carried
// on the cluster that the snapshot was taken from.
func (from Origin) isContinuedBy(earlier cluster.Replacement) bool {
	sameSnapshot := from.Checksum != "" && earlier.Snapshot == from.Checksum
	sameCluster := from.ClusterID != 0 && (earlier.Origin == from.ClusterID || earlier.Of == from.ClusterID)
	return sameSnapshot || sameCluster
}

// answeringMembers are the other members of this node's cluster that answered. A node that
// answered at several URLs is listed once.
func (s Situation) answeringMembers() []wire.RecoveryStatus {
	var members []wire.RecoveryStatus
	seen := map[cluster.NodeID]bool{s.Self.NodeID: true}
	for _, other := range s.Others {
		isMember := other.Node.ClusterID == s.Self.ClusterID && other.Node.Phase.IsMember()
		if isMember && !seen[other.Node.NodeID] {
			seen[other.Node.NodeID] = true
			members = append(members, other)
		}
	}
	return members
}

// quorumStands reports whether the cluster has a quorum, or is about to have one because
// enough voters are starting. The evidence is for the operator.
func (s Situation) quorumStands() (evidence string, stands bool) {
	if s.Self.Etcd.Quorum {
		return "this node has one", true
	}
	voters := s.Self.Members.Voters()
	running := 0
	if voters.Has(s.Self.MemberID) && (runsOrStarts(s.Self.Etcd) || s.wouldStartWithDaemon()) {
		running++
	}
	for _, other := range s.answeringMembers() {
		if other.Node.Etcd.Quorum {
			return other.Node.Name + " has one", true
		}
		if voters.Has(other.Node.MemberID) && runsOrStarts(other.Node.Etcd) {
			running++
		}
	}
	if running >= cluster.Quorum(len(voters)) {
		return fmt.Sprintf("%d of its %d voters are running or starting", running, len(voters)), true
	}
	return "", false
}

func runsOrStarts(etcd cluster.EtcdSummary) bool {
	return etcd.State == cluster.EtcdRunning || etcd.State == cluster.EtcdLoading
}

// wouldStartWithDaemon reports whether this node's etcd is down only because its daemon is.
func (s Situation) wouldStartWithDaemon() bool {
	return s.Offline && s.Log != nil && !s.Self.History.Replaces(s.Self.ClusterID)
}

// FirstRevision returns the revision at which a new cluster starts, given the highest that
// is known to have been served.
//
// Clients such as kube-apiserver serve stale data for ever once the revision goes back. A
// fixed jump would let it go back when a snapshot is restored twice. No cluster takes a
// million writes a second, so the clock's microseconds are ahead of every earlier recovery,
// even one that nobody remembers. They also stay below 2^53, which JSON numbers can hold.
func FirstRevision(now time.Time, served int64) int64 {
	const (
		// leastLead is how far the clock must be ahead of served to be used.
		leastLead = 100_000
		// jumpIfClockIsSlow is added to served otherwise.
		jumpIfClockIsSlow = 1_000_000_000
	)
	if now.UnixMicro() > served+leastLead {
		return now.UnixMicro()
	}
	return served + jumpIfClockIsSlow
}

// outdated says why the operator's yes to one plan does not hold for the fresh one, or
// returns "" if it does.
//
// A member that merely turns out to have more than was accepted is no such case: it keeps
// its data. But a cluster that serves again confirms new writes, on this node too.
func outdated(accepted, fresh api.RecoveryPlan) string {
	switch {
	case fresh.Existing != "":
		return "" // Nothing will be done.
	case fresh.Replaces != accepted.Replaces:
		return "this node's cluster has changed since the plan was made"
	case fresh.Accepted == cluster.Everything() && accepted.Accepted != cluster.Everything():
		return "the cluster has got its quorum back since the plan was made, and takes writes again"
	}
	return ""
}

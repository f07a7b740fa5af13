package health

import (
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// warnAfterRestore is how long after a restore a server that does not answer is reported.
const warnAfterRestore = 24 * time.Hour

const twoClustersHint = "the supervisor does not merge the two clusters or delete any data. " +
	"Decide which cluster to keep, and run `supervisor rejoin --force` on each node of the other one"

// otherClusters reports contact with another cluster, whichever side made the call.
func otherClusters(f Facts) []*problem.Problem {
	// If this node's own cluster has been replaced, the join loop reports that.
	if !f.Self.Phase.IsMember() || f.Self.History.Replaces(f.Self.ClusterID) {
		return nil
	}
	problems := slices.Concat(rivalRecoveries(f), foreignClaims(f))
	for _, probe := range f.Peers.Probes {
		problems = append(problems, foreignNode(f.Self, probe))
	}
	return problems
}

// rivalRecoveries reports clusters that were recovered from the same cluster as this one.
func rivalRecoveries(f Facts) []*problem.Problem {
	var problems []*problem.Problem
	for _, peer := range f.Peers.Histories {
		recoveredTwice := f.Self.History.Rivals(peer.History)
		isInTheRival := peer.ClusterID == peer.History.Head()
		if recoveredTwice == 0 || !isInTheRival {
			continue
		}
		found := problem.New(problem.ClusterMismatch,
			"cluster %s was recovered twice: into this cluster, and into cluster %s at %s",
			recoveredTwice, peer.ClusterID, peer.URL).
			Hintf(twoClustersHint)
		problems = append(problems, found)
	}
	return problems
}

// foreignClaims reports unrelated clusters that have a member at this node's address.
func foreignClaims(f Facts) []*problem.Problem {
	var problems []*problem.Problem
	for _, claim := range f.Peers.RecentClaims {
		if claim.ClusterID == f.Self.ClusterID || f.Self.History.Replaces(claim.ClusterID) {
			continue
		}
		found := problem.New(problem.ClusterMismatch,
			"cluster %s lists this node's address, but this node belongs to cluster %s",
			claim.ClusterID, f.Self.ClusterID).
			Because("claimed by " + claim.From).
			Hintf(twoClustersHint)
		problems = append(problems, found)
	}
	return problems
}

// foreignNode reports a probed node that belongs to another cluster. It returns nil for any other.
func foreignNode(self wire.LocalNode, probe wire.ProbeResult) *problem.Problem {
	if probe.Fault == nil || mayAwaitNewCAs(self, probe) {
		return nil
	}
	switch {
	case probe.Fault.Kind == wire.OtherCluster:
		return problem.New(problem.ClusterMismatch, "the node at %s belongs to another cluster", probe.URL).
			Because(probe.Fault.Cause).
			Hintf(twoClustersHint)
	case probe.Fault.Kind == wire.AcrossRecovery && self.History.Replaces(probe.Peer.ClusterID):
		found := problem.New(problem.Superseded,
			"the node at %s still belongs to the cluster that this one replaced", probe.URL).
			AsWarning().
			Hintf("it should join this cluster by itself. If it does not, run `supervisor status` on it to see why")
		found.Member = cluster.HostPort(probe.URL)
		return found
	default:
		return nil
	}
}

// mayAwaitNewCAs reports whether a node may be a former member that still has the CAs from before
// a restore. Such a node cannot say which cluster it is in, and so looks like one of another cluster.
func mayAwaitNewCAs(self wire.LocalNode, probe wire.ProbeResult) bool {
	restoreChangedCAs := len(self.History.Signed()) > 0
	return restoreChangedCAs && probe.Peer.ClusterID == 0 && slices.Contains(self.Contacts, probe.URL)
}

// uninformedMembers reports the members of a replaced cluster that this node cannot reach.
func uninformedMembers(f Facts) []*problem.Problem {
	if !f.Self.Phase.IsMember() {
		return nil
	}
	var problems []*problem.Problem
	for _, former := range f.Self.Uninformed {
		probe, _ := f.Peers.At(former.URL)
		if !probe.Unreached() {
			continue
		}
		found := problem.New(problem.Superseded,
			"%s (%s) has not been told that its cluster was replaced, and may still serve the old data",
			former.Name, cluster.HostPort(former.URL)).
			AsWarning().
			Because(probe.Fault.Message).
			Hintf("let it reach this node, and it stops serving the old data by itself. " +
				"Otherwise keep it switched off, or delete its data. This warning ends when it has been told, " +
				"when a new member takes its name or address, or one day after the recovery")
		found.Member = former.Name
		problems = append(problems, found)
	}
	return problems
}

// silentServersAfterRestore does the job of uninformedMembers after a restore on a node that had no
// cluster. Such a node has no list of former members, so it goes by the servers in its settings.
func silentServersAfterRestore(f Facts) []*problem.Problem {
	restoredAt, wasRestored := restoredOnEmptyNode(f.Self)
	if !f.Self.Phase.IsMember() || !wasRestored {
		return nil
	}
	var problems []*problem.Problem
	for _, url := range slices.Concat(f.Expected.Servers, f.Expected.InitialServers) {
		probe, _ := f.Peers.At(url)
		isMember := slices.ContainsFunc(f.Self.Members, func(m cluster.Member) bool { return m.SupervisorURL == url })
		restoreIsRecent := probe.At.Sub(restoredAt) <= warnAfterRestore
		if isMember || !probe.Unreached() || !restoreIsRecent {
			continue
		}
		found := problem.New(problem.Superseded,
			"%s does not answer after the restore; if it still has its data, it may still serve the old cluster",
			cluster.HostPort(url)).
			AsWarning().
			Because(probe.Fault.Message).
			Hintf("if it has no data, start it. Otherwise keep it switched off, or delete its data. " +
				"This warning ends when it answers, or one day after the restore")
		found.Member = cluster.HostPort(url)
		problems = append(problems, found)
	}
	return problems
}

// restoredOnEmptyNode reports whether this node's cluster began with a restore on a node that had
// no cluster, and when.
func restoredOnEmptyNode(self wire.LocalNode) (at time.Time, wasRestored bool) {
	history := self.History
	if len(history) == 0 || history.Head() != self.ClusterID {
		return time.Time{}, false
	}
	latest := history[len(history)-1]
	return latest.At, latest.Of == 0
}

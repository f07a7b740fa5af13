package health

import (
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// mismatches reports contact with another cluster, in either direction.
func mismatches(f Facts) (problems []*problem.Problem) {
	self := f.Self
	if !self.Phase.IsMember() || self.History.Replaces(self.ClusterID) {
		return nil
	}
	const hint = "nothing is merged or wiped. Decide which cluster to keep, and run `supervisor rejoin --force` on the nodes of the other"
	for _, k := range f.Peers.Histories {
		if old := self.History.Rivals(k.History); old != 0 && k.ClusterID == k.History.Head() {
			problems = append(problems, problem.New(problem.ClusterMismatch, "cluster %s was recovered twice: into this cluster, and into cluster %s at %s",
				old, k.ClusterID, k.URL).Hintf(hint))
		}
	}
	for _, claim := range f.Peers.RecentClaims {
		if claim.ClusterID != self.ClusterID && !self.History.Replaces(claim.ClusterID) {
			problems = append(problems, problem.New(problem.ClusterMismatch, "cluster %s lists this node's address, but this node belongs to cluster %s",
				claim.ClusterID, self.ClusterID).Because("claimed by "+claim.From).Hintf(hint))
		}
	}
	for _, s := range f.Peers.Probes {
		// A node that has yet to get the new CAs cannot say which cluster it is in.
		following := s.Peer.ClusterID == 0 && slices.Contains(self.Contacts, s.URL) && len(self.History.Signed()) > 0
		switch {
		case s.Fault == nil || following:
		case s.Fault.Kind == wire.OtherCluster:
			problems = append(problems, problem.New(problem.ClusterMismatch, "the node at %s belongs to another cluster", s.URL).Because(s.Fault.Cause).Hintf(hint))
		case s.Fault.Kind == wire.AcrossRecovery && self.History.Replaces(s.Peer.ClusterID):
			p := problem.New(problem.Superseded, "the node at %s still belongs to the cluster that this one replaced", s.URL).AsWarning().
				Hintf("it follows by itself, unless `supervisor status` there says why not")
			p.Member = cluster.HostPort(s.URL)
			problems = append(problems, p)
		}
	}
	return problems
}

// untold reports the members of a replaced cluster that this node cannot reach.
func untold(f Facts) (problems []*problem.Problem) {
	if !f.Self.Phase.IsMember() {
		return nil
	}
	for _, u := range f.Self.Uninformed {
		s, _ := f.Peers.At(u.URL)
		if !s.Unreached() {
			continue
		}
		p := problem.New(problem.Superseded, "%s (%s) has not been told that its cluster was replaced, and may still serve it",
			u.Name, cluster.HostPort(u.URL)).AsWarning().Because(s.Fault.Message).
			Hintf("let it reach this node, and it stops serving by itself; otherwise keep it off, or wipe it. " +
				"This warning ends when it is told, when a new member takes its name or address, or a day after the recovery")
		p.Member = u.Name
		problems = append(problems, p)
	}
	return problems
}

// unasked reports, for a day after a restore on a node that had no cluster, the
// servers in its settings that it cannot reach. It has no list of former members.
func unasked(f Facts) (problems []*problem.Problem) {
	lineage := f.Self.History
	if !f.Self.Phase.IsMember() || len(lineage) == 0 || lineage.Head() != f.Self.ClusterID {
		return nil
	}
	restore := lineage[len(lineage)-1]
	if restore.Of != 0 {
		return nil
	}
	for _, url := range slices.Concat(f.Expected.Servers, f.Expected.InitialServers) {
		s, _ := f.Peers.At(url)
		listed := slices.ContainsFunc(f.Self.Members, func(m cluster.Member) bool { return m.SupervisorURL == url })
		if listed || !s.Unreached() || s.At.Sub(restore.At) > 24*time.Hour {
			continue
		}
		p := problem.New(problem.Superseded, "%s does not answer after the restore; unless it was wiped, it may still serve the old cluster", cluster.HostPort(url)).
			AsWarning().Because(s.Fault.Message).
			Hintf("start it if it has no data; else keep it off, or wipe it. This warning ends when it answers, or a day after the restore")
		p.Member = cluster.HostPort(url)
		problems = append(problems, p)
	}
	return problems
}

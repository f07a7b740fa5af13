package health

import (
	"net/http"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Document builds /db/info: an Info if the facts show a voter with quorum, and
// a Failure otherwise. The caller has just confirmed or refuted the quorum.
func Document(f Facts, problems []problem.Problem) (*api.Info, *api.Failure) {
	node := api.NodeInfo{Name: f.Self.Name, Phase: f.Self.Phase, HexID: f.Self.MemberID}
	members := memberInfos(f)
	if !f.Serving() {
		failure := api.NewFailure(http.StatusServiceUnavailable, &problems[0])
		failure.Message = "cannot list members: " + failure.Message
		failure.Node, failure.Problems = &node, problems
		failure.LastKnown = &api.LastKnown{ObservedAt: f.Self.ObservedAt.UTC(), Members: members}
		return nil, failure
	}
	leader, _ := f.Self.Members.Find(f.Etcd.Leader)
	return &api.Info{
		Members: members, ClusterID: f.Etcd.ClusterID, Leader: leader.Name,
		FailureTolerance: f.Tolerance(), Node: node, Problems: problems,
	}, nil
}

// Confirmed returns the facts with a list that a quorum has just confirmed.
func (f Facts) Confirmed(view cluster.View) Facts {
	view.Exit = f.Etcd.Exit
	f.Etcd = view.EtcdStatus
	f.Self.Members = f.Peers.Fill(view.Members, view.ClusterID, f.Self.Members)
	for i, m := range f.Self.Members {
		if m.ID == f.Self.MemberID {
			f.Self.Members[i].SupervisorURL = f.Self.SupervisorURL
		}
	}
	return f
}

// Tolerance is how many more voters may fail while this node has quorum.
func (f Facts) Tolerance() int {
	voters := f.Self.Members.Voters()
	return max(0, cluster.Tolerance(len(voters), len(voters.Where(f.reachable))))
}

func (f Facts) reachable(m cluster.Member) bool {
	if m.ID == f.Self.MemberID {
		return f.Etcd.State == cluster.EtcdRunning
	}
	_, counts := f.fault(m)
	return counts
}

func memberInfos(f Facts) []api.MemberInfo {
	// A node that has left calls nobody, and would show every member as unreachable.
	if f.Self.Phase == cluster.PhaseRemoved {
		return []api.MemberInfo{}
	}
	gaugesOf := func(m cluster.Member) (cluster.EtcdGauges, wire.Versions) {
		if m.ID == f.Self.MemberID {
			return f.Etcd.EtcdGauges, f.Self.Versions
		}
		if s, _ := f.Peers.At(m.SupervisorURL); s.Answered() && s.Node.SpeaksFor(f.Self.ClusterID, m.ID) {
			return s.Gauges, s.Node.Versions
		}
		return cluster.EtcdGauges{}, wire.Versions{}
	}
	var newest uint64
	for _, m := range f.Self.Members {
		gauges, _ := gaugesOf(m)
		newest = max(newest, gauges.Applied)
	}
	infos := make([]api.MemberInfo, 0, len(f.Self.Members))
	for _, m := range f.Self.Members {
		gauges, versions := gaugesOf(m)
		info := MemberInfo(m)
		info.Reachable = f.reachable(m)
		info.DBSize = gauges.DBSize
		info.Version = versions.Supervisor
		info.Level = versions.Level
		if gauges.Applied > 0 {
			info.Lag = new(newest - gauges.Applied)
		}
		infos = append(infos, info)
	}
	return infos
}

// MemberInfo returns what a list alone says of a member.
func MemberInfo(m cluster.Member) api.MemberInfo {
	info := api.MemberInfo{
		ID: uint64(m.ID), HexID: m.ID, Name: m.Name, IsLearner: m.Learner, SupervisorURL: m.SupervisorURL,
		PeerURLs: []string{m.PeerURL}, ClientURLs: []string{},
	}
	if m.ClientURL != "" {
		info.ClientURLs = append(info.ClientURLs, m.ClientURL)
	}
	return info
}

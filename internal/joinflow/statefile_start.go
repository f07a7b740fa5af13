package joinflow

import (
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// This file has what happens to state.json when a process starts: it is derived again if
// it is lost, and gets the current name and address.

// Traces is what a data directory without a usable state.json still shows.
type Traces struct {
	// Used means that it holds keys, a token, set-aside data or a damaged state.json.
	Used bool
	Data cluster.Data
	// Members is the list in etcd's database, if that is readable.
	Members cluster.Members
}

// Derive makes the state file of a node that has none. Only a directory without any trace
// of earlier use may found a cluster.
func Derive(id cluster.NodeID, name string, traces Traces) StateFile {
	file := StateFile{
		Format:       Format,
		NodeID:       id,
		Name:         name,
		Phase:        cluster.PhaseDiscovering,
		MustNotFound: traces.Used || traces.Data.Present,
	}
	if traces.Data.MemberID == 0 {
		return file
	}

	// The WAL names a member. It counts as a learner unless the database says otherwise,
	// which is safe: it becomes a voter again as soon as its etcd lists it as one.
	file.Phase = cluster.PhaseLearner
	file.ClusterID = traces.Data.ClusterID
	file.MemberID = traces.Data.MemberID
	file.Members = traces.Members
	entry, listed := traces.Members.Find(file.MemberID)
	if !listed {
		return file
	}
	file.PeerURL = entry.PeerURL
	if !entry.Learner {
		file.Phase = cluster.PhaseVoter
	}
	if entry.NodeID != "" {
		file.NodeID = entry.NodeID
	}
	if cluster.CheckName(entry.Name) == nil {
		file.Name = entry.Name
	}
	return file
}

// Renamed applies the node-name setting, unless another member has that name.
func (f StateFile) Renamed(name string) (renamed StateFile, ok bool) {
	hasName := func(m cluster.Member) bool { return m.Name == name }
	taken := slices.ContainsFunc(f.Members.Without(f.MemberID), hasName)
	if name != f.Name && f.Phase.IsMember() && taken {
		return f, false
	}
	f.Name = name
	return f, true
}

// withAddress fills in the current address where the saved one is no evidence of a move:
// before the node is admitted, and in a file that had to be derived.
func (f StateFile) withAddress(here address) StateFile {
	if f.PeerURL == "" || !f.NodeIP.IsValid() {
		f.NodeIP = here.nodeIP
	}
	if f.PeerURL == "" && f.Phase.IsMember() {
		f.PeerURL = here.peerURL
	}
	return f
}

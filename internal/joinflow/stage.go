package joinflow

import (
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Stage is where a node stands. It is one of the types in this file, each of which has
// only the fields that it uses. A transition builds a new value, so nothing is left over
// from the stage before.
type Stage interface {
	// Phase is what state.json, other nodes and operators are told of the stage.
	Phase() cluster.Phase

	// place is what the stage knows of a cluster. It is empty where there is none.
	place() Place
	// decide returns the next step, when nothing more urgent has been found by Decide.
	decide(State, Observation) Decision
	// encode sets the fields of state.json that only this stage has.
	encode(*StateFile)
}

// Leads say where other nodes may be found. They outlast a membership, because a node
// that starts over needs them to find its way back.
type Leads struct {
	// Members is the last known member list, which was read at ObservedAt.
	Members    cluster.Members
	ObservedAt time.Time
	// Contacts are supervisor URLs from the other side of a recovery: the nodes that are
	// to follow this one, or the node to follow. Each is dropped once a member is there.
	Contacts []string
	// Uninformed are the members of a cluster that this node has replaced, as long as
	// they may not know of that.
	Uninformed []cluster.Uninformed
}

// Place is a node's place in one cluster.
type Place struct {
	ClusterID cluster.ID
	MemberID  cluster.ID
	// PeerURL, together with State.NodeIP, is the address at which this disk may run
	// MemberID. It is empty until the leader has listed the ID.
	PeerURL string
	Leads
	// History has the recoveries that led to ClusterID. If that cluster has itself been
	// replaced, it goes on beyond it.
	History cluster.History
	// Unlogged is set if the latest recovery ran while the daemon was down, so that the
	// daemon's log does not have it. It is kept until the node is a voter.
	Unlogged RecoveryAudit
}

func (p Place) place() Place { return p }

// replaced reports whether the node knows that a recovery has replaced its cluster.
func (p Place) replaced() bool { return p.History.Replaces(p.ClusterID) }

// Discovering looks for the cluster to join, or makes sure that there is none.
type Discovering struct {
	// MustNotFound is set once the node has belonged to a cluster, or was sent to join one.
	MustNotFound bool
	Leads
}

// Founding makes the CAs and starts a cluster of one. Only a node that knows nothing of
// any cluster gets here, so the stage has no fields.
type Founding struct{}

// Joining has drawn a member ID, and asks the leader to list it. The ID is saved before
// the first request, so that a later request finds the entry that an earlier one made.
type Joining struct {
	Place
	// Former is the node's previous member ID, which the leader may still have to remove.
	Former cluster.ID
}

// Member is listed in its cluster, has data, and keeps etcd running.
type Member struct {
	Place
	// Voter is false for a learner.
	Voter bool
	// VoterSince is where the snapshot schedule begins. It is zero if it is not known.
	VoterSince time.Time
	// RolledBack is etcd's evidence that the log is shorter than this member once told
	// the leader. etcd notices that only until the next election, so it is saved.
	RolledBack string
	// MakeCAs is set on the first member of a restored cluster that has no CAs yet.
	MakeCAs bool
}

// Moved is a member whose process has started at another address than the saved one. Its
// disk may be a copy, so its etcd stays stopped. On disk it is a Member.
type Moved struct{ Member }

// Cloned has found that its disk is a copy of a running node's. It lasts as long as the
// process, so that a reboot of the original does not hand its place to the copy.
type Cloned struct {
	// Stage is what the node was before, and still is on disk: Joining, Member or Moved.
	Stage
	// Why names the original.
	Why *problem.Problem
}

// Restoring has committed to a cluster that a recovery built on this node, and moves
// that cluster's data into place.
type Restoring struct {
	Place
	// Folder is the recovery's staging folder, under recovery/.
	Folder string
	// MakeCAs is passed on to Member.
	MakeCAs bool
}

// Superseded belongs to a cluster that a recovery on another node has replaced. It never
// runs etcd on its data again.
type Superseded struct {
	Place
	// Was is the phase that it had: joining, learner or voter.
	Was cluster.Phase
}

// Removed stays out until an operator runs `rejoin`.
type Removed struct {
	// Place has no cluster ID if the node left while it was still discovering.
	Place
	// MustNotFound is as in Discovering.
	MustNotFound bool
}

// Phase implements Stage.
func (Discovering) Phase() cluster.Phase { return cluster.PhaseDiscovering }

// Phase implements Stage.
func (Founding) Phase() cluster.Phase { return cluster.PhaseFounding }

// Phase implements Stage.
func (Joining) Phase() cluster.Phase { return cluster.PhaseJoining }

// Phase implements Stage.
func (m Member) Phase() cluster.Phase {
	if m.Voter {
		return cluster.PhaseVoter
	}
	return cluster.PhaseLearner
}

// Phase implements Stage.
func (Restoring) Phase() cluster.Phase { return cluster.PhaseJoining }

// Phase implements Stage.
func (s Superseded) Phase() cluster.Phase { return s.Was }

// Phase implements Stage.
func (Removed) Phase() cluster.Phase { return cluster.PhaseRemoved }

func (d Discovering) place() Place { return Place{Leads: d.Leads} }

func (Founding) place() Place { return Place{} }

// joiningStage returns the stage of a node that is to join at a place. The node that
// told it of the cluster may have said in the same breath that the cluster is replaced.
func joiningStage(place Place, former cluster.ID) Stage {
	if place.replaced() {
		return Superseded{Place: place, Was: cluster.PhaseJoining}
	}
	return Joining{Place: place, Former: former}
}

// is reports whether a stage has the given type.
func is[T Stage](stage Stage) bool {
	_, same := stage.(T)
	return same
}

// memberIn returns the Member inside a stage, if there is one.
func memberIn(stage Stage) (Member, bool) {
	switch stage := stage.(type) {
	case Member:
		return stage, true
	case Moved:
		return stage.Member, true
	case Cloned:
		return memberIn(stage.Stage)
	}
	return Member{}, false
}

// formerID returns the member ID that a joining node had before, or zero.
func formerID(stage Stage) cluster.ID {
	switch stage := stage.(type) {
	case Joining:
		return stage.Former
	case Cloned:
		return formerID(stage.Stage)
	}
	return 0
}

// mustNotFound reports whether the saved state forbids the node to found a cluster.
func mustNotFound(stage Stage) bool {
	switch stage := stage.(type) {
	case Discovering:
		return stage.MustNotFound
	case Removed:
		return stage.MustNotFound
	case Founding:
		return false
	}
	return true
}

package joinflow

import (
	"net/netip"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// State is all that a node remembers. StateFile is its form on disk.
type State struct {
	NodeID cluster.NodeID
	Name   string
	NodeIP netip.Addr
	// RebuiltAt is when the node last gave up damaged data.
	RebuiltAt time.Time

	Stage Stage

	// SetAside is a move of etcd's directory that was decided, and may not be done yet.
	// It is carried out before anything else.
	SetAside *SetAside
	// Order is an operator's command that is not finished yet. It outlasts a change of
	// stage: a learner that is to leave may still become a voter first.
	Order Order
}

// Order is an operator's command that the node has accepted.
type Order struct {
	// Intent is empty if the command needs nothing more from the leader.
	Intent Intent
	// Actor is who gave the command. After a `rejoin` it stays until the node is
	// admitted, so that the leader's audit log has the name too.
	Actor string
}

// SetAside is a decision to move etcd's directory out of the way, without deleting it.
type SetAside struct {
	// Name is the folder under set-aside/.
	Name string `json:"name"`
	// Trust takes the keys and the token along.
	Trust bool `json:"trust,omitempty"`
}

// RecoveryAudit is who ran which recovery.
type RecoveryAudit struct {
	Action string `json:"action"`
	Actor  string `json:"actor"`
}

// address is where a process runs.
type address struct {
	peerURL string
	nodeIP  netip.Addr
}

// become returns the state with another stage.
func (s State) become(stage Stage) State {
	s.Stage = stage
	return s
}

// becomeMember returns the state of a member that runs at the given address.
func (s State) becomeMember(member Member, here address) State {
	s.Stage = member
	if s.addressChanged(here) {
		s.Stage = Moved{member}
	}
	return s
}

// becomeRemoved returns the state of a node that stays out of the cluster at place.
func (s State) becomeRemoved(place Place) State {
	return s.become(Removed{Place: place, MustNotFound: mustNotFound(s.Stage)})
}

// withOrder returns the state with another order, or with none for the zero Order.
func (s State) withOrder(order Order) State {
	s.Order = order
	return s
}

// addressChanged reports whether the disk has started at another address than its own.
// The node-ip counts too, since a copy that keeps the advertise-address differs in
// nothing else.
func (s State) addressChanged(here address) bool {
	ownURL := s.Stage.place().PeerURL
	if ownURL == "" {
		return false
	}
	otherIP := s.NodeIP.IsValid() && s.NodeIP != here.nodeIP
	return ownURL != here.peerURL || otherIP
}

package wire

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// Claim tells whoever sits at a member's address that a cluster lists it. It
// carries no secret and proves nothing: it can only stop a founding and offer a
// URL at which to try the token.
type Claim struct {
	ClusterID cluster.ID `json:"clusterID"`
	From      string     `json:"from"`
}

// Notice is a claim as it is sent, and the reply to one.
type Notice struct {
	Claim
	// Signed tells an old member that a cluster with other CAs has replaced its own. That
	// cannot travel in a Ping, since the two sides have no CA in common.
	Signed cluster.History `json:"sealed,omitempty"`
}

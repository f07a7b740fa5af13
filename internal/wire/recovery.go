package wire

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// PeerHistory is what another node knows of recoveries.
type PeerHistory struct {
	URL       string
	ClusterID cluster.ID
	// History leads to ClusterID or, if that was replaced, beyond it.
	History cluster.History
	Serving bool
}

// RecoveryStatus is what a node has, as it tells another node that plans a recovery.
type RecoveryStatus struct {
	URL   string `json:"-"`
	Fault *Fault `json:"-"`
	// Self means that the URL leads to the node that asks.
	Self    bool            `json:"-"`
	Node    NodeStatus      `json:"card"`
	History cluster.History `json:"lineage,omitempty"`
	// Members is the list, if a quorum has just confirmed it.
	Members cluster.Members `json:"members,omitempty"`
	// Recovering means that a recovery is being carried out there.
	Recovering bool `json:"recovering,omitempty"`
	// Log is nil if the node has none, or cannot read it.
	Log *cluster.LogEnd `json:"log,omitempty"`
}

package wire

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Kin is what another node knows of recoveries.
type Kin struct {
	URL       string
	ClusterID cluster.ID
	// Lineage leads to ClusterID or, if that was replaced, beyond it.
	Lineage cluster.Lineage
	Serving bool
}

// Survivor is one node's answer to the survey before a recovery.
type Survivor struct {
	URL   string           `json:"-"`
	Fault *problem.Problem `json:"-"`
	// Self means that the URL leads to the node that asks.
	Self    bool            `json:"-"`
	Card    Card            `json:"card"`
	Lineage cluster.Lineage `json:"lineage,omitempty"`
	// Members is the list, if a quorum has just confirmed it.
	Members cluster.Roster `json:"members,omitempty"`
	// Recovering means that a recovery is being carried out there.
	Recovering bool `json:"recovering,omitempty"`
	// Log is nil if the node has none, or cannot read it.
	Log *cluster.LogEnd `json:"log,omitempty"`
}

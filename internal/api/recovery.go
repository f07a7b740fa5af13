package api

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// RecoveryPlan is what an operator is asked to accept.
type RecoveryPlan struct {
	// ID names the plan to the daemon that made it.
	ID string `json:"id"`
	// Replaces is the cluster that is superseded, if any.
	Replaces cluster.ID       `json:"replaces,omitempty"`
	Accepted cluster.Position `json:"accepted"`
	// Served is the highest revision that any node is known to have reached.
	Served int64 `json:"served"`
	// Copy means that the data directory is a copy of a running node's.
	Copy bool `json:"copy,omitempty"`
	// Better names a survivor whose log is ahead of this node's.
	Better string `json:"better,omitempty"`
	// Notes say what will happen and what may be lost.
	Notes []string `json:"notes"`
	// IfEmpty and DropLeases confirm those options, which an older daemon would ignore.
	IfEmpty    bool `json:"ifEmpty,omitempty"`
	DropLeases bool `json:"dropLeases,omitempty"`
	// Existing names the cluster because of which, with IfEmpty, there is nothing to do.
	Existing string `json:"existing,omitempty"`
}

// Unneeded is the result of a plan that has found an Existing cluster.
func (p RecoveryPlan) Unneeded() Recovered {
	return Recovered{Result: Result{Message: "nothing was restored, since " + p.Existing}, Notes: []string{}}
}

// Recovered is the result of a recovery.
type Recovered struct {
	Result
	ClusterID cluster.ID `json:"clusterID,omitempty"`
	Replaces  cluster.ID `json:"replaces,omitempty"`
	Revision  int64      `json:"revision"`
	// Better and Notes are those of the plan.
	Better string   `json:"betterSurvivor,omitempty"`
	Notes  []string `json:"notes"`
}

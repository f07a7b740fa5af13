package wire

import (
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Introduction is what a node tells a caller that has proved the token.
type Introduction struct {
	Card Card      `json:"card"`
	Time time.Time `json:"time"`
	// MayFound and InitialServers let new nodes agree that no cluster exists.
	MayFound       bool     `json:"mayFound,omitempty"`
	InitialServers []string `json:"initialServers,omitempty"`
	// Unidentified is that of the node's Neighbours.
	Unidentified time.Duration   `json:"unidentified,omitempty"`
	Members      cluster.Roster  `json:"members,omitempty"`
	Lineage      cluster.Lineage `json:"lineage,omitempty"`
	Trust        cluster.Trust   `json:"trust,omitempty"`
}

// Greeting is the result of first contact with one URL.
type Greeting struct {
	URL   string
	Fault *problem.Problem
	// Self means that the URL leads back to this process.
	Self bool
	Skew time.Duration
	Introduction
}

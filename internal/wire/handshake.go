package wire

import (
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// HandshakeReply is what a node tells a caller that has proved the token.
type HandshakeReply struct {
	Node NodeStatus `json:"card"`
	Time time.Time  `json:"time"`
	// MayFound and InitialServers let new nodes agree that no cluster exists.
	MayFound       bool     `json:"mayFound,omitempty"`
	InitialServers []string `json:"initialServers,omitempty"`
	// Unidentified is that of the node's PeerView.
	Unidentified time.Duration   `json:"unidentified,omitempty"`
	Members      cluster.Members `json:"members,omitempty"`
	History      cluster.History `json:"lineage,omitempty"`
	Trust        cluster.Trust   `json:"trust,omitempty"`
}

// HandshakeResult is the result of a handshake with one URL. In a handshake, two nodes
// that have no CA in common yet prove to each other that they know the token.
type HandshakeResult struct {
	URL   string
	Fault *Fault
	// Self means that the URL leads back to this process.
	Self bool
	Skew time.Duration
	HandshakeReply
}

package wire

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// Protocol numbers the messages between supervisors. It changes only when a
// release cannot work beside the one before it.
const Protocol = 1

// Versions says what a node runs.
type Versions struct {
	Supervisor string        `json:"supervisor"`
	Etcd       string        `json:"etcd"`
	Protocol   int           `json:"protocol"`
	Level      cluster.Level `json:"level,omitempty"`
}

package daemon

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
)

// newSnapshots builds the part that takes, uploads and prunes this node's snapshots.
func (n *node) newSnapshots() *snapshot.Scheduler {
	return &snapshot.Scheduler{
		Settings: n.settings,
		Self:     n.flow.Self,
		Etcd:     n.etcd,
		Keys:     n.keys,
		Log:      n.log,
	}
}

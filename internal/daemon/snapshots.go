package daemon

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
)

func (n *node) newSnapshots() *snapshot.Scheduler {
	return &snapshot.Scheduler{Settings: n.settings, Self: n.flow.Self, Etcd: n.etcd, Keys: n.keys, Log: n.log}
}

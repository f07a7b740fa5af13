package child_test

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
)

func init() { child.PrepareWAL = etcdproc.Prepare }

package joinflow

import (
	"context"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// The Runner reaches the world only through these interfaces. The daemon connects them to
// the real things, and the simulator to its model.

// Disk is the data directory. Each change is atomic, durable and safe to repeat. An error
// that is a *problem.Problem is reported as it is.
type Disk interface {
	Save(StateFile) error
	Credentials() Credentials
	// Inspect describes etcd's directory. etcd is stopped.
	Inspect() (cluster.Data, error)
	// StoredMembers reads the list in etcd's database, if it can.
	StoredMembers() cluster.Members
	CreateTrust() error
	StoreTrust(cluster.Trust) error
	// PrepareLog creates an empty WAL, on which etcd starts as that member.
	PrepareLog(clusterID, memberID cluster.ID) error
	SetAside(SetAside) error
	Purge() error
	// Install moves what a recovery has built into the empty place of etcd's data.
	Install(folder string) error
	// Measure finds how far the writes in a stopped etcd's log go.
	Measure(context.Context) (cluster.Position, error)
}

// Etcd is the child process.
type Etcd interface {
	Status() cluster.EtcdStatus
	// CheckPorts says why etcd could not listen, if so.
	CheckPorts(context.Context) *problem.Problem
	// Start starts etcd: as a new cluster of one if found is set, and otherwise on its data.
	Start(found bool) error
	Stop()
}

// Peers are the other supervisors.
type Peers interface {
	PeerView() wire.PeerView
	// Handshake returns one result for each URL, or at least one that has Trust.
	Handshake(ctx context.Context, urls []string) []wire.HandshakeResult
	// Ask gets a request to the leader.
	Ask(context.Context, wire.Request) wire.Answer
}

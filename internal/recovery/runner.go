package recovery

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Kind says where the data of the new cluster comes from.
type Kind int

const (
	// Restore takes it from a snapshot.
	Restore Kind = iota + 1
	// ForceQuorum takes it from this node's own log and database.
	ForceQuorum
)

// JoinLoop is what a recovery needs of the loop that alone writes state.json, starts or
// stops etcd, and moves etcd's directory.
type JoinLoop interface {
	Self() wire.LocalNode
	// HoldEtcd stops etcd, and keeps its data as it is until release is called.
	HoldEtcd() (release func(), err error)
	// Commit makes a built cluster this node's. It takes no context, since it must outlast
	// a caller that hangs up: the staging folder must not be deleted while the loop is about
	// to commit to it. After an error, Self says whether the node has the new cluster.
	Commit(Built) error
	// MayHaveCommitted reports whether the state file names a staging folder, or cannot be
	// read and so may name it.
	MayHaveCommitted(folder string) bool
}

// Built is a cluster of one that is complete and synced in a staging folder.
type Built struct {
	Kind  Kind
	Actor string
	// Replacement is the new cluster's entry in the history.
	Replacement cluster.Replacement
	// PlannedIn is the node's cluster when the plan was made. If the node has joined another
	// since, the operator has not agreed to replace that, and the commit is refused.
	PlannedIn cluster.ID
	MemberID  cluster.ID
	Folder    string
	// ChangesCAs means that the folder holds other CAs than the node has.
	ChangesCAs bool
	// Copy means that the node's ID is also that of a running original, and must change.
	Copy bool
}

// Etcd is what a recovery needs of this node's etcd.
type Etcd interface {
	Status() cluster.EtcdStatus
	// View succeeds only if a quorum answers.
	View(ctx context.Context, about cluster.ID) (cluster.View, error)
}

// Disk says whose data is in etcd's directory.
type Disk interface {
	Inspect() (cluster.Data, error)
}

// Peers is what a recovery needs of the other nodes. See [Situation] for the answers.
type Peers interface {
	PeerView() wire.PeerView
	RecoveryStatuses(ctx context.Context, urls []string) []wire.RecoveryStatus
	OnPeerPort(ctx context.Context, members cluster.Members) []cluster.ID
	SignsOfLife(ctx context.Context, asked []wire.RecoveryStatus, peerCA *tlsutil.CA) []string
}

// Keys gives the node's present CAs and token. It may have neither.
type Keys interface {
	Authority() *tlsutil.Authority
	Token() tlsutil.Token
}

// Config is what a Runner works with.
type Config struct {
	Dir datadir.Dir
	// Servers, InitialServers and FoundingWait are those settings.
	Servers, InitialServers []string
	FoundingWait            time.Duration
	// Quota is the size to which this node's database may grow, or zero for no limit.
	Quota int64
	// Offline means that a command runs in the daemon's place.
	Offline bool
	// WouldMove reports whether the daemon would start at another address than its last.
	// It is asked only while Offline. A running daemon's join loop knows that by itself.
	WouldMove func(context.Context) bool
	// ListeningSince returns when the API's port was opened, or zero.
	ListeningSince func() time.Time

	JoinLoop JoinLoop
	Etcd     Etcd
	Disk     Disk
	Peers    Peers
	Keys     Keys
	Log      zerolog.Logger
}

// Runner takes one recovery at a time from its plan to the join loop. It has no goroutine
// of its own: the work is done in the calls.
type Runner struct {
	cfg Config

	// busy is held while a plan is made, carried out or withdrawn. It guards pending.
	busy    sync.Mutex
	pending *attempt
	// carrying is told to other nodes, so that two of them do not both go ahead.
	carrying atomic.Bool
}

// attempt is one plan, and what has been prepared for it.
type attempt struct {
	kind Kind
	// plannedIn is the node's cluster when the planning began.
	plannedIn cluster.ID
	staging   *Staging
	// plan is what the operator is shown.
	plan api.RecoveryPlan

	// origin is the snapshot of a restore, and zero for a forced quorum.
	origin Origin
	// newTrust is set if a restore changes the node's CAs.
	newTrust cluster.Trust

	// committed means that the point of no return has been passed.
	committed bool
}

// New returns a Runner with no plan.
func New(cfg Config) *Runner {
	return &Runner{cfg: cfg}
}

// Withdraw forgets a plan, if it is still the pending one.
func (r *Runner) Withdraw(id string) {
	r.busy.Lock()
	defer r.busy.Unlock()
	if r.isPending(id) {
		r.dropPending()
	}
}

// Close waits for the call that is at work, and forgets the pending plan.
func (r *Runner) Close() {
	r.busy.Lock()
	defer r.busy.Unlock()
	r.dropPending()
}

func (r *Runner) isPending(id string) bool {
	return r.pending != nil && r.pending.plan.ID == id
}

// dropPending forgets the pending plan, and deletes its staging folder. It keeps a folder
// that the state file may name, because the next start needs that to finish the job.
func (r *Runner) dropPending() {
	dropped := r.pending
	r.pending = nil
	if dropped == nil || dropped.staging == nil {
		return
	}
	if !r.cfg.JoinLoop.MayHaveCommitted(dropped.staging.Folder) {
		dropped.staging.Discard()
	}
}

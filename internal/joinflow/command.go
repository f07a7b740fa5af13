package joinflow

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Intent is what an operator wants of this node.
type Intent string

// The intents that need the leader. They are saved as an Order, and outlast a restart.
const (
	IntentLeave Intent = "leave"
	// IntentPurge leaves, and then deletes keys and data.
	IntentPurge Intent = "leave-purge"
	// IntentRejoin gives up the member ID, to come back under a new one.
	IntentRejoin Intent = "rejoin"
)

// The intents that are carried out at once, and so are never saved.
const (
	// IntentRecover puts the data of a Recovery in place.
	IntentRecover Intent = "recover"
	// intentHold ends once etcd has stopped for Runner.Hold.
	intentHold Intent = "hold"
)

func (i Intent) leaves() bool { return i == IntentLeave || i == IntentPurge }

// typed is how the operator gave the command.
func (i Intent) typed() string {
	if i == IntentPurge {
		return "leave --purge"
	}
	return string(i)
}

// Command is an operator's `leave`, `rejoin` or recovery.
type Command struct {
	Intent Intent
	Force  bool
	Actor  string
	// Recovery goes with IntentRecover.
	Recovery Recovery
}

func (c *Command) order() Order { return Order{Intent: c.Intent, Actor: c.Actor} }

// Recovery is a cluster of one that package recovery has built in a staging folder, and
// that is to become this node's.
type Recovery struct {
	cluster.Replacement
	// PlannedIn is the node's cluster ID when the operator accepted the plan.
	PlannedIn cluster.ID
	MemberID  cluster.ID
	// Folder is under recovery/.
	Folder string
	// ChangesCAs means that the folder holds other CAs than the node has.
	ChangesCAs bool
	// Copy means that the node's ID is that of a running original, so it needs a new one.
	Copy bool
	// Unlogged is set by a command that runs in the daemon's place.
	Unlogged RecoveryAudit
}

// Verdict ends a command, with a result or a refusal.
type Verdict struct {
	api.Result
	Refusal *problem.Problem
}

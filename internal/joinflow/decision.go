package joinflow

import (
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Act is the one thing that a step does after it has saved.
type Act string

// The acts.
const (
	// ActNone goes straight to the next step.
	ActNone Act = ""
	// ActIdle waits for an event, or for Decision.Within.
	ActIdle Act = "idle"
	// ActRetry waits for an event, or for a backoff that grows.
	ActRetry Act = "retry"
	// ActHandshake proves the token to Decision.URLs.
	ActHandshake Act = "handshake"
	// ActAsk sends Decision.Op to the leader.
	ActAsk Act = "ask"
	// ActCreateTrust makes the CAs of a new cluster.
	ActCreateTrust Act = "create-trust"
	// ActStoreTrust stores Decision.Trust, the CAs that a member has handed over.
	ActStoreTrust Act = "store-trust"
	// ActPrepareLog creates an empty WAL for the node's member ID.
	ActPrepareLog Act = "prepare-log"
	// ActFound starts etcd as a new cluster of one.
	ActFound Act = "found"
	// ActStart starts etcd on its data.
	ActStart Act = "start-etcd"
	// ActStop stops etcd, and forgets its exits.
	ActStop Act = "stop-etcd"
	// ActSetAside carries out State.SetAside.
	ActSetAside Act = "set-aside"
	// ActPurge deletes the node's keys, token and data.
	ActPurge Act = "purge"
	// ActInstall moves the data in Decision.Folder into place.
	ActInstall Act = "install"
	// ActMeasure finds Observation.Position.
	ActMeasure Act = "measure"
)

// Decision is one step: a state to save first, if any, and then an act.
type Decision struct {
	Save *State
	// Event tells the operator, through the audit log, why the state changed.
	Event string
	// Cloned makes the stage Cloned, for this reason. Nothing is written for that.
	Cloned *problem.Problem

	Act Act
	// These are the arguments of the acts that need one.
	Op     wire.Op
	URLs   []string
	Trust  cluster.Trust
	Folder string
	Within time.Duration

	// Problem is what stands in the node's way.
	Problem *problem.Problem
	// Verdict ends the operator's command.
	Verdict *Verdict
	// Failed is set by the Runner, on a step that could not be carried out.
	Failed bool
}

// save changes the state. An empty event keeps the change out of the log.
func save(next State, event string) Decision { return Decision{Save: &next, Event: event} }

// idle waits for something to change. why is nil if all is well.
func idle(why *problem.Problem) Decision { return Decision{Act: ActIdle, Problem: why} }

func idleFor(longest time.Duration, why *problem.Problem) Decision {
	return Decision{Act: ActIdle, Within: longest, Problem: why}
}

func retry(why *problem.Problem) Decision { return Decision{Act: ActRetry, Problem: why} }

// ask puts a request to the leader. If the last step did that, and the answer changed
// nothing, it waits with the leader's reason instead.
func ask(o Observation, op wire.Op) Decision {
	if o.Answer == nil {
		return Decision{Act: ActAsk, Op: op}
	}
	wait := retry(o.Answer.Problem)
	if o.Answer.SenderIsCopy() {
		wait.Cloned = o.Answer.Problem
	}
	return wait
}

// foundCloned keeps a copy of a running node's disk out.
func foundCloned(why *problem.Problem) Decision {
	return Decision{Act: ActIdle, Problem: why, Cloned: why}
}

// stayOut keeps etcd stopped.
func stayOut(o Observation, why *problem.Problem) Decision {
	if !o.etcdStopped() || o.Etcd.Exit != nil {
		return Decision{Act: ActStop, Problem: why}
	}
	return idle(why)
}

// startEtcd does ActStart or ActFound, once the backoff has passed and the ports are free.
func startEtcd(o Observation, act Act, why *problem.Problem) Decision {
	if wait := o.restartIn(); wait > 0 {
		return idleFor(wait, why)
	}
	if o.PortProblem != nil {
		return retry(o.PortProblem)
	}
	return Decision{Act: act, Problem: why}
}

// done also tells the operator that the command has had its effect.
func (d Decision) done(message string) Decision {
	d.Verdict = &Verdict{Result: api.Result{Changed: true, Message: message}}
	return d
}

// acknowledge tells package recovery that its command has had its effect.
func acknowledge() Decision { return Decision{}.done("") }

// unchanged tells the operator that the command had nothing to do.
func unchanged(message string) Decision {
	return Decision{Verdict: &Verdict{Result: api.Result{Message: message}}}
}

// refuse tells the operator why the command is not carried out.
func refuse(why *problem.Problem) Decision { return Decision{Verdict: &Verdict{Refusal: why}} }

package joinflow

import (
	"net/netip"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Settings are the join settings.
type Settings struct {
	ClusterInit bool
	Servers     []string
	// InitialServers is sorted.
	InitialServers []string
	// FoundingWait is how long to listen for an existing cluster before founding one.
	FoundingWait time.Duration
	// Quota is that of etcd's database in bytes, or zero if there is none.
	Quota int64
	// LostCluster is the cluster that this process belonged to before its data
	// directory was replaced. An empty directory is then no reason to found one.
	LostCluster cluster.ID
}

// Credentials says how much of a cluster's trust the node holds.
type Credentials int

// From least to most.
const (
	NoToken Credentials = iota
	BareToken
	FullToken
	// Trusted has the CAs.
	Trusted
)

// Observation is everything that a decision may rest on besides the record.
type Observation struct {
	Now      time.Time
	Uptime   time.Duration
	Settings Settings
	Self     wire.NodeStatus
	NodeIP   netip.Addr
	Has      Credentials
	Etcd     cluster.EtcdStatus
	// Data and Ports are read only while etcd is stopped. Ports is why etcd
	// could not listen.
	Data  cluster.Data
	Ports *problem.Problem
	// Applied is the list in etcd's database when a moved node started. The
	// record's copy lags behind it after a crash or on a full disk.
	Applied cluster.Members
	Peers   wire.PeerView
	// Spare is a random ID that has never been used.
	Spare cluster.ID
	// Did is the previous step's act, if that succeeded. Greetings and Answer
	// are its result, if it was a question.
	Did        Act
	Handshakes []wire.HandshakeResult
	Answer     *wire.Answer
	// Agreement counts only if Greetings still bear it out.
	Agreement Agreement
	// Command is an operator's command that awaits a verdict.
	Command *Command
	// Cloned is set from the moment this process finds that its disk is a copy.
	// It lasts, so that a reboot of the original does not hand its place over.
	Cloned *problem.Problem
	// Held keeps etcd stopped while a recovery reads its data.
	Held bool
	// Position is that of the data, once ActMeasure has found it.
	Position *cluster.Position
}

// Act is the one thing that a step does after recording.
type Act string

// The acts.
const (
	// ActNone goes straight to the next step.
	ActNone Act = ""
	// ActIdle waits for an event, or for Decision.Within.
	ActIdle Act = "idle"
	// ActRetry waits for an event, or for the backoff.
	ActRetry       Act = "retry"
	ActHandshake   Act = "greet"
	ActAsk         Act = "ask"
	ActCreateTrust Act = "create-trust"
	ActStoreTrust  Act = "store-trust"
	ActPrepareLog  Act = "prepare-log"
	ActFound       Act = "found"
	ActStart       Act = "start-etcd"
	ActStop        Act = "stop-etcd"
	ActSetAside    Act = "set-aside"
	ActPurge       Act = "purge"
	ActInstall     Act = "install"
	ActMeasure     Act = "measure"
)

// Decision is one step: a record to save first, if any, and then an act.
type Decision struct {
	Save *StateFile
	// Event tells the operator why the record changed.
	Event string
	Act   Act
	// Op, URLs, Trust and Within are the arguments of the acts that need one.
	Op     wire.Op
	URLs   []string
	Trust  cluster.Trust
	Within time.Duration
	// Problem is what stands in the way. A question leaves the last one standing.
	Problem *problem.Problem
	// Failed is set by the runner, on a step that could not be carried out.
	Failed bool
	// Verdict ends the operator's command.
	Verdict *Verdict
}

// Decide returns the next step.
func Decide(r StateFile, o Observation) Decision {
	if r.SetAside != nil {
		return finishSetAside(r, o)
	}
	if d, ok := recovering(r, o); ok {
		return d
	}
	if d, ok := superseded(r, o); ok {
		return d
	}
	if d, ok := obey(r, o); ok {
		return d
	}
	if o.Cloned != nil {
		return stayOut(o, o.Cloned)
	}
	if p := problem.OfUnsetClock(o.Now); p != nil && o.Etcd.State == cluster.EtcdStopped && r.Phase != cluster.PhaseRemoved {
		return idle(p)
	}
	switch r.Phase {
	case cluster.PhaseFounding:
		return founding(r, o)
	case cluster.PhaseJoining:
		return joining(r, o)
	case cluster.PhaseLearner, cluster.PhaseVoter:
		return member(r, o)
	case cluster.PhaseRemoved:
		return removed(r, o)
	default:
		return discovering(r, o)
	}
}

// founding starts a cluster of one. Until it is a voter the node has given its
// CAs to nobody, so while its log has no commit it may still change its mind.
func founding(r StateFile, o Observation) Decision {
	switch {
	case o.Etcd.Serving():
		r.Phase, r.MustNotFound, r.ClusterID, r.MemberID = cluster.PhaseVoter, true, o.Etcd.ClusterID, o.Etcd.MemberID
		r.PeerURL, r.NodeIP, r.Members, r.ObservedAt = o.Self.PeerURL, o.NodeIP, Known(r, o), o.Now
		r.VoterSince = o.Now
		return save(r, "founded a new cluster")
	case o.Etcd.State != cluster.EtcdStopped:
		return idle(nil)
	case o.Data.Committed && o.Has != Trusted:
		return idle(lostTrust())
	case o.Data.Committed:
		return start(o, ActStart, nil)
	case len(o.Peers.Claims) > 0 || !o.Settings.founds():
		r.Phase, r.SetAside = cluster.PhaseDiscovering, setAside(o, automatic, "unfounded")
		r.SetAside.Trust = true
		return save(r, "gave up founding, to join a cluster instead")
	case o.Etcd.Exit != nil && o.Now.Before(o.Etcd.Exit.RetryAt):
		return idleFor(o.Etcd.Exit.RetryAt.Sub(o.Now), nil)
	case o.Data.Present:
		// Killed just after it created its WAL, etcd would restart with no members
		// and wait for ever.
		r.SetAside = setAside(o, automatic, "unfounded")
		return save(r, "")
	}
	// After a restart in this phase, the node has forgotten who called it.
	if d, waiting := keepListening(o, o.Uptime); waiting {
		return d
	}
	if o.Has != Trusted {
		return Decision{Act: ActCreateTrust}
	}
	return start(o, ActFound, nil)
}

// joining asks for admission under an ID whose etcd has never run.
func joining(r StateFile, o Observation) Decision {
	if d, ok := heed(r, o); ok {
		return d
	}
	switch {
	case o.Data.MemberID == r.MemberID && o.Data.ClusterID == r.ClusterID:
		// The log is prepared only after admission, and etcd starts only after
		// this is recorded. So a learner without its log has lost it.
		if r.Phase, r.Former = cluster.PhaseLearner, 0; r.Intent == "" {
			r.Actor = ""
		}
		return save(r, "admitted as a learner")
	case o.Data.Present:
		return idle(strayData())
	case o.Has != Trusted:
		return seekTrust(r, o)
	case o.Ports != nil:
		return retry(o.Ports)
	case !o.Peers.HeardEnough:
		return idle(nil)
	case o.Answer != nil && o.Answer.Outcome == wire.OutcomeListed && about(r, o.Answer):
		r.PeerURL, r.NodeIP, r.Members, r.ObservedAt = o.Self.PeerURL, o.NodeIP, o.Answer.Members, o.Now
		return Decision{Save: &r, Act: ActPrepareLog}
	}
	if p := quotaTooSmall(r, o, cluster.LowQuota); p != nil {
		return idle(p)
	}
	return ask(o, wire.OpAdmit)
}

// removed stays out until an operator says otherwise.
func removed(r StateFile, o Observation) Decision {
	if r.Intent == IntentPurge && o.Etcd.State == cluster.EtcdStopped {
		if o.Did != ActPurge {
			return Decision{Act: ActPurge}
		}
		r.Intent, r.Actor, r.Members, r.History = "", "", nil, nil
		return save(r, "deleted this node's keys, token and data").with(done("this node has left the cluster; its keys, token and data are deleted"))
	}
	return stayOut(o, problem.New(problem.Removed, "this node was removed from its cluster, and stays out").
		Hintf("run `supervisor rejoin` to set its data aside and join again"))
}

// heed acts on an answer that the node's member ID is not listed. It is the only
// way in which data is given up without an operator's --force.
func heed(r StateFile, o Observation) (Decision, bool) {
	a := o.Answer
	if a == nil || !about(r, a) || a.Outcome != wire.OutcomeEvicted && a.Outcome != wire.OutcomeRemoved {
		return Decision{}, false
	}
	r.Members, r.ObservedAt = a.Members, o.Now
	switch {
	case r.Intent == IntentRejoin:
		return rejoin(r, o, setAside(o, byOperator, "rejoin")), true
	case r.Intent == IntentPurge:
		r.Phase = cluster.PhaseRemoved
		return save(r, "left the cluster"), true
	case r.Intent == IntentLeave:
		r.Phase, r.Intent, r.Actor = cluster.PhaseRemoved, "", ""
		return save(r, "left the cluster").with(done("this node has left the cluster")), true
	case a.Outcome == wire.OutcomeRemoved:
		r.Phase, r.Actor = cluster.PhaseRemoved, ""
		return save(r, "an operator removed this node from the cluster"), true
	}
	why, event := "evicted", "the cluster has evicted this node"
	switch {
	case o.Etcd.State != cluster.EtcdStopped || r.Phase == cluster.PhaseJoining:
	case r.unsettled(o.Self.PeerURL, o.NodeIP):
		why, event = "moved", "this node's address has changed"
	case damage(r, o) != "":
		why, event = "damaged", "etcd's data is lost or damaged"
		if failing(r, o) {
			r.RebuiltAt = o.Now
		}
	}
	return save(anew(r, o, setAside(o, automatic, why)), event+"; a quorum stands without it, so it joins again under a new member ID"), true
}

// about reports whether an answer is from the node's own cluster and about its
// current member ID.
func about(r StateFile, a *wire.Answer) bool {
	return a.ClusterID == r.ClusterID && a.Member.ID == r.MemberID
}

// anew returns the record of a node that starts over in the same cluster.
func anew(r StateFile, o Observation, aside *SetAside) StateFile {
	r.Phase, r.Former, r.MemberID, r.SetAside = cluster.PhaseJoining, r.MemberID, o.Spare, aside
	r.PeerURL, r.NodeIP, r.RolledBack, r.MakeCAs = "", o.NodeIP, "", false
	return r
}

// finishSetAside comes before all else, so no new data can be taken for the old.
func finishSetAside(r StateFile, o Observation) Decision {
	switch {
	case o.Etcd.State != cluster.EtcdStopped || o.Etcd.Exit != nil && r.Phase != cluster.PhaseFounding:
		// Stopping also clears the old data's exits. A founder's next start would
		// fail as its last did, so it keeps them, and their backoff.
		return Decision{Act: ActStop}
	case o.Did != ActSetAside:
		return Decision{Act: ActSetAside}
	}
	r.SetAside = nil
	return save(r, "")
}

type origin string

// Automatic copies are pruned by this mark in their name.
const (
	automatic  origin = "auto"
	byOperator origin = "operator"
)

func setAside(o Observation, by origin, why string) *SetAside {
	return &SetAside{Name: o.Now.UTC().Format("20060102T150405.000Z") + "-" + string(by) + "-" + why}
}

func stayOut(o Observation, p *problem.Problem) Decision {
	if o.Etcd.State != cluster.EtcdStopped || o.Etcd.Exit != nil {
		return Decision{Act: ActStop, Problem: p}
	}
	return idle(p)
}

// start starts etcd once its ports are free and its backoff has passed.
func start(o Observation, act Act, p *problem.Problem) Decision {
	if exit := o.Etcd.Exit; exit != nil && o.Now.Before(exit.RetryAt) {
		return idleFor(exit.RetryAt.Sub(o.Now), p)
	}
	if o.Ports != nil {
		return retry(o.Ports)
	}
	return Decision{Act: act, Problem: p}
}

// ask puts a question to the leader or, if the last step did and that settled
// nothing, waits with the leader's reason.
func ask(o Observation, op wire.Op) Decision {
	if o.Answer != nil {
		return retry(o.Answer.Problem)
	}
	return Decision{Act: ActAsk, Op: op}
}

func save(r StateFile, event string) Decision { return Decision{Save: &r, Event: event} }

func idle(p *problem.Problem) Decision { return Decision{Act: ActIdle, Problem: p} }

func idleFor(d time.Duration, p *problem.Problem) Decision {
	return Decision{Act: ActIdle, Within: d, Problem: p}
}

func retry(p *problem.Problem) Decision { return Decision{Act: ActRetry, Problem: p} }

func (d Decision) with(v *Verdict) Decision {
	d.Verdict = v
	return d
}

func strayData() *problem.Problem {
	return problem.New(problem.DataDamaged, "the etcd directory holds data that state.json does not account for").
		Hintf("if it is of no value, `supervisor rejoin --force` sets it aside")
}

func lostTrust() *problem.Problem {
	return problem.New(problem.DataDamaged, "this node has lost its cluster's CAs (pki/authority.json and its copy), and cannot fetch them from a member").
		Hintf("set token and server, or copy pki/authority.json from another member or a backup, and restart")
}

// Package leader answers one question, on the etcd leader's node: which one
// change may the cluster make now?
//
// Each round reads a member list that a quorum has confirmed, decides, and makes
// at most one change; then it reads the list again. A request is answered only
// from such a list, never from the result of a call. Rounds take turns, because
// etcd drops concurrent changes silently.
//
// These rules stand in for etcd's own reconfiguration check:
//
//   - Every member enters as a learner.
//   - A learner is promoted only after it has just shown that it is serving and
//     has applied what the leader had committed.
//   - A voter is removed only after a majority of the remaining voters have just
//     shown the same.
//
// This package alone writes the node records in etcd. No change waits for such a
// write to succeed, since a full database refuses it.
package leader

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Policy says how long members may be silent. Zero means for ever.
type Policy struct {
	EvictLearnerAfter, EvictVoterAfter time.Duration
}

// Observation is everything that a decision may rest on.
type Observation struct {
	Policy Policy
	Self   wire.NodeStatus
	View   cluster.View
	// Silent is for how long this leader has heard nothing from each member, on
	// raft or on the API.
	Silent map[cluster.ID]time.Duration
	// Survey is nil until a decision asks for it, and after every change.
	Survey *Survey
}

// Survey is the result of calling everyone just now.
type Survey struct {
	Members map[cluster.ID]wire.ProbeResult
	// Newcomer is the call back to a node that asks for admission.
	Newcomer wire.ProbeResult
}

// Decision is one of: an answer, a survey, a change, a record to write, or one to
// delete. With none there is nothing to do.
type Decision struct {
	Answer *wire.Answer
	Survey bool
	Change cluster.ChangeKind
	// Member and Why describe the change.
	Member cluster.Member
	Why    string
	Record *cluster.MemberRecord
	Forget cluster.ID
}

// Decide returns the next step towards answering a request.
func Decide(req wire.Request, o Observation) Decision {
	if !req.Op.Known() {
		return refuse(problem.New(problem.BadRequest, "the leader, %s, does not know the request %q", o.Self.Name, req.Op).
			Hintf("upgrade the supervisor there"))
	}
	if req.Op == wire.OpFind {
		return find(req.Target, o)
	}
	if req.Op == wire.OpRemove {
		return dismiss(req, o)
	}
	if req.Op == wire.OpAdmit {
		return admit(req, o)
	}
	m, listed := o.View.Members.Find(req.From.MemberID)
	if original, ask := o.original(req.From); ask && o.Survey == nil {
		return survey()
	} else if original != nil {
		return refuse(wire.CloneProblem(*original))
	}
	switch {
	case req.Op == wire.OpLeave:
		return release(req.From.Member(), o)
	case !listed:
		return gone(req.From.Member(), o)
	case req.Op == wire.OpRetire:
		return retire(req.From, m, o)
	case req.Op == wire.OpPromote && m.Learner:
		return promote(req.From, m, o)
	case req.Op == wire.OpMove && m.PeerURL != req.From.PeerURL:
		return move(req.From, m, o)
	}
	return answer(wire.OutcomeListed, m, o)
}

// original looks for another process that speaks for the sender. It is worth
// asking when an entry with the sender's identity is at another address.
func (o Observation) original(from wire.NodeStatus) (card *wire.NodeStatus, worthAsking bool) {
	for _, m := range o.View.Members {
		if m.ID != from.MemberID && m.NodeID != from.NodeID || m.PeerURL == from.PeerURL {
			continue
		}
		worthAsking = true
		if s, ok := o.reply(m); ok && s.Node.Instance != from.Instance {
			return &s.Node, true
		}
	}
	return nil, worthAsking
}

func retire(from wire.NodeStatus, m cluster.Member, o Observation) Decision {
	if from.Etcd.State == cluster.EtcdStopped && slices.Contains(o.View.Active, m.ID) {
		return undecided(stillOnRaft(m))
	}
	return evict(m, "it gave up its member ID", o)
}

func promote(from wire.NodeStatus, m cluster.Member, o Observation) Decision {
	if o.Survey == nil {
		return survey()
	}
	// etcd checks neither that a learner is alive nor that it has the whole log.
	if s := o.Survey.Members[m.ID]; s.Fault != nil {
		return undecided(unreachable(o.Self.Name, m.Name, s.URL, s.Fault))
	} else if !o.confirmed(m) || m.PeerURL != from.PeerURL {
		return undecided(problem.New(problem.CatchingUp, "%s has not yet shown that it has all that the leader has committed", m.Name))
	}
	// A newcomer that was let in under a silent member's name now replaces it.
	for _, holder := range o.View.Members.Without(m.ID) {
		if holder.Name == m.Name && !o.forfeitsName(holder) {
			return refuse(nameConflict(holder, o))
		} else if holder.Name == m.Name {
			return evict(holder, "a new node with its name has caught up", o)
		}
	}
	return change(cluster.ChangePromote, m, "it has caught up")
}

func move(from wire.NodeStatus, m cluster.Member, o Observation) Decision {
	if o.Survey == nil {
		return survey()
	}
	for _, holder := range o.View.Members.Without(m.ID) {
		if s, replied := o.reply(holder); replied && s.Node.PeerURL == from.PeerURL {
			return refuse(addressConflict(from, holder))
		}
		if holder.PeerURL == from.PeerURL {
			// etcd refuses a URL that another entry holds, so members that have
			// swapped addresses would wait for each other. The holder is not there,
			// since the sender is, and its own request will set its entry right.
			holder.PeerURL = "https://moved-" + holder.ID.String() + ".invalid:2380"
			return change(cluster.ChangeAddress, holder, m.Name+" has taken its address")
		}
	}
	m.PeerURL = from.PeerURL
	return change(cluster.ChangeAddress, m, "it has moved")
}

// removeForGood records the reason first, so that the node stays out even if it
// is offline now. It answers once the others have applied the removal.
func removeForGood(m cluster.Member, why string, o Observation) Decision {
	entry, listed := o.View.Members.Find(m.ID)
	if o.Survey == nil {
		return survey()
	}
	if listed {
		return remove(entry, cluster.DepartureRemoved, why, o)
	}
	if o.departure(m.ID) != cluster.DepartureRemoved {
		return Decision{Record: new(m.Record(cluster.DepartureRemoved))}
	}
	return answer(wire.OutcomeRemoved, m, o)
}

func evict(m cluster.Member, why string, o Observation) Decision {
	return remove(m, cluster.DepartureEvicted, why, o)
}

// remove is the one way out of the member list.
func remove(m cluster.Member, departure cluster.Departure, why string, o Observation) Decision {
	if o.Survey == nil {
		return survey()
	}
	if p := o.removalRisk(m); p != nil {
		return refuse(p)
	}
	if m.ID == o.View.MemberID {
		// A leader that removes itself leaves the rest unwritable for seconds.
		heir := o.View.Members.Voters().Without(m.ID).Where(o.confirmed)[0]
		return change(cluster.ChangeHandOver, heir, "the leader is about to be removed")
	}
	if o.departure(m.ID) != departure {
		return Decision{Record: new(m.Record(departure))}
	}
	return change(cluster.ChangeRemove, m, why)
}

// removalRisk says why the cluster might not survive a removal.
func (o Observation) removalRisk(m cluster.Member) *problem.Problem {
	if m.Learner {
		return nil
	}
	rest := o.View.Members.Voters().Without(m.ID)
	if len(rest) == 0 {
		return problem.New(problem.BadRequest, "%s is the last voter, and the cluster would end with it", m.Name).
			Hintf("join another node first; to retire the cluster, stop the service")
	}
	var missing, causes []string
	for _, other := range rest {
		if !o.confirmed(other) {
			missing = append(missing, other.Name)
			if s := o.Survey.Members[other.ID]; s.Fault != nil {
				causes = append(causes, s.Fault.Cause)
			}
		}
	}
	live, needed := len(rest)-len(missing), cluster.Quorum(len(rest))
	if live >= needed {
		return nil
	}
	names := strings.Join(missing, ", ")
	return problem.New(problem.NoQuorum, "removing %s would cost quorum: %d of the remaining %d voters answer, %d needed; not answering: %s",
		m.Name, live, len(rest), needed, names).Because(strings.Join(causes, "; ")).Hintf("bring back or remove %s first", names)
}

// reply returns the surveyed reply of the node that speaks for a member.
func (o Observation) reply(m cluster.Member) (wire.ProbeResult, bool) {
	if o.Survey == nil {
		return wire.ProbeResult{}, false
	}
	s := o.Survey.Members[m.ID]
	return s, s.Answered() && s.Node.SpeaksFor(o.View.ClusterID, m.ID)
}

// answers reports whether a member shows life on the API or on raft.
func (o Observation) answers(m cluster.Member) bool {
	_, replied := o.reply(m)
	return replied || m.ID == o.View.MemberID || slices.Contains(o.View.Active, m.ID)
}

// forfeitsName reports whether a newcomer may have a member's name.
func (o Observation) forfeitsName(m cluster.Member) bool {
	return o.Policy.EvictVoterAfter > 0 && o.Silent[m.ID] >= o.Policy.EvictVoterAfter && !o.answers(m)
}

// confirmed reports whether a member has just served a linearizable read.
func (o Observation) confirmed(m cluster.Member) bool {
	s, replied := o.reply(m)
	return replied && s.Confirmed
}

func (o Observation) departure(id cluster.ID) cluster.Departure {
	if r, ok := o.record(id); ok && r.Departure == cluster.DepartureRemoved {
		return cluster.DepartureRemoved
	}
	return cluster.DepartureEvicted
}

func (o Observation) record(id cluster.ID) (cluster.MemberRecord, bool) {
	if i := slices.IndexFunc(o.View.Records, func(r cluster.MemberRecord) bool { return r.MemberID == id }); i >= 0 {
		return o.View.Records[i], true
	}
	return cluster.MemberRecord{}, false
}

func gone(m cluster.Member, o Observation) Decision {
	if o.departure(m.ID) == cluster.DepartureRemoved {
		return answer(wire.OutcomeRemoved, m, o)
	}
	return answer(wire.OutcomeEvicted, m, o)
}

func survey() Decision { return Decision{Survey: true} }

func change(kind cluster.ChangeKind, m cluster.Member, why string) Decision {
	return Decision{Change: kind, Member: m, Why: why}
}

func answer(outcome wire.Outcome, m cluster.Member, o Observation) Decision {
	return Decision{Answer: &wire.Answer{Outcome: outcome, ClusterID: o.View.ClusterID, Member: m, Members: o.View.Members}}
}

func refuse(p *problem.Problem) Decision {
	return Decision{Answer: &wire.Answer{Outcome: wire.OutcomeRefused, Problem: p}}
}

// undecided asks the sender to try again.
func undecided(p *problem.Problem) Decision { return Decision{Answer: new(wire.Unknown(p))} }

func unreachable(from, to, url string, fault *wire.Fault) *problem.Problem {
	reason := problem.PeerUnreachable
	if fault.Kind == wire.ClocksDiffer {
		reason = problem.ClockSkew
	}
	address := cluster.HostPort(url)
	return problem.New(reason, "%s cannot reach %s at %s: %s", from, to, address, fault.Message).Because(fault.Cause).
		Hintf("let %s connect to %s, and check the advertise-address and bind-address of %s", from, address, to)
}

func addressConflict(from wire.NodeStatus, holder cluster.Member) *problem.Problem {
	return problem.New(problem.NameConflict, "the address %s or %s belongs to member %s, which is running",
		cluster.HostPort(from.PeerURL), cluster.HostPort(from.SupervisorURL), holder.Name).
		Hintf("give this node its own node-ip, advertise-address or ports")
}

func stillOnRaft(m cluster.Member) *problem.Problem {
	return problem.New(problem.CatchingUp, "member %s still answers on raft; waiting for it to fall silent", m.Name).
		Hintf("if this lasts, another copy of this node is running")
}

func nameConflict(holder cluster.Member, o Observation) *problem.Problem {
	hint := fmt.Sprintf("set another node-name, or run `supervisor member remove %s` on a member", holder.Name)
	if after := o.Policy.EvictVoterAfter; after > 0 {
		hint += fmt.Sprintf("; once that member has been silent for %s, this node replaces it", after)
	}
	return problem.New(problem.NameConflict, "the name %s belongs to the member at %s", holder.Name, cluster.HostPort(holder.PeerURL)).Hintf("%s", hint)
}

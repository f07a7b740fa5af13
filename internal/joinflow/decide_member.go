package joinflow

import (
	"cmp"
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// rebuildEvery keeps a fault that follows the data, or a failing disk, from
// cycling the node through the cluster.
const rebuildEvery = time.Hour

// askFirst is how long a starting member waits for its peers to say whether its
// cluster was replaced. Two that return together would else serve it again.
const askFirst = 500 * time.Millisecond

// member keeps etcd running and the record in step with the cluster.
func member(r StateFile, o Observation) Decision {
	if d, ok := heed(r, o); ok {
		return d
	}
	if o.Etcd.State == cluster.EtcdStopped {
		return revive(r, o)
	}
	known := Known(r, o)
	self, listed := o.Etcd.Members.Find(r.MemberID)
	if !o.Etcd.Quorum || !listed {
		// etcd cannot tell a removal that it slept through from a partition.
		d := idle(nil)
		if o.Peers.QuorumSeen(r.ClusterID) && o.Etcd.State == cluster.EtcdRunning {
			d = ask(o, wire.OpStanding)
		}
		if d.Problem == nil || d.Problem.Reason != problem.Cloned {
			d.Problem = damaged(r, o)
		}
		return d
	}
	switch {
	case r.Phase == cluster.PhaseLearner && !self.Learner && o.Etcd.Ready && self.PeerURL == o.Self.PeerURL:
		r.Phase, r.Members, r.ObservedAt, r.VoterSince = cluster.PhaseVoter, known, o.Now, o.Now
		r.Unlogged = RecoveryAudit{}
		return save(r, "promoted to voter")
	case !slices.Equal(known, r.Members) || len(contacts(r, o)) != len(r.Contacts) || len(inherited(r, o)) != len(r.History):
		r.Members, r.ObservedAt, r.Contacts, r.History = known, o.Now, contacts(r, o), inherited(r, o)
		return save(r, "")
	case len(stillUntold(r, o)) != len(r.Uninformed):
		r.Uninformed = stillUntold(r, o)
		return save(r, "")
	case !o.Etcd.Ready:
		return idle(nil)
	case self.Learner && self.ClientURL == "":
		// The list was read just before etcd became ready. The next one has the URL,
		// and is recorded first: it is the lasting proof that this learner caught up.
		return idle(nil)
	case self.PeerURL != o.Self.PeerURL:
		return ask(o, wire.OpMove)
	case self.Learner:
		return ask(o, wire.OpPromote)
	}
	return idle(nil)
}

// Known returns the best member list that the node has.
func Known(r StateFile, o Observation) cluster.Members {
	members := r.Members
	// A learner that replays the log passes through lists from before its time.
	if o.Etcd.Members.Has(r.MemberID) {
		members = o.Etcd.Members
	}
	members = o.Peers.Fill(members, r.ClusterID, r.Members)
	for i, m := range members {
		// etcd does not sync how far its log is committed. After a crash it is
		// therefore behind the record, until a leader tells it again.
		if recorded, _ := r.Members.Find(m.ID); m.ClientURL == "" {
			members[i].ClientURL = recorded.ClientURL
		}
		if m.ID == r.MemberID && o.Self.SupervisorURL != "" && !r.unsettled(o.Self.PeerURL, o.NodeIP) {
			members[i].NodeID, members[i].SupervisorURL = r.NodeID, o.Self.SupervisorURL
		}
	}
	return members
}

// revive decides what becomes of a member whose etcd is not running.
func revive(r StateFile, o Observation) Decision {
	mayAsk := o.Answer == nil && o.Peers.QuorumSeen(r.ClusterID)
	exit := o.Etcd.Exit
	doubtful := failing(r, o) || exit != nil && exit.Kind == cluster.ExitExpelled
	switch {
	case exit != nil && exit.Kind == cluster.ExitRolledBack && r.RolledBack == "":
		r.RolledBack = exit.Cause
		return save(r, "")
	case r.MakeCAs && o.Has != Trusted:
		return Decision{Act: ActCreateTrust}
	case r.MakeCAs:
		r.MakeCAs = false
		return save(r, "made the CAs of the restored cluster")
	case o.Has != Trusted:
		return seekTrust(r, o)
	case o.Data.MemberID != 0 && o.Data.ClusterID != r.ClusterID:
		return idle(problem.New(problem.ClusterMismatch, "the etcd directory belongs to cluster %s, and this node to cluster %s", o.Data.ClusterID, r.ClusterID).
			Hintf("put this node's own data back, or run `supervisor rejoin --force` to set this data aside"))
	case r.unsettled(o.Self.PeerURL, o.NodeIP):
		return moved(r, o)
	case o.Answer != nil && o.Answer.Problem != nil && o.Answer.Problem.Reason == problem.Cloned:
		return idle(o.Answer.Problem)
	case damage(r, o) != "" && mayAsk && mayRebuild(r, o):
		return ask(o, wire.OpRetire)
	case o.Data.MemberID != r.MemberID:
		// Run on an empty log, the member would have forgotten its votes.
		return retry(damaged(r, o))
	case doubtful && !o.Peers.HeardEnough:
		return idle(nil)
	case doubtful && mayAsk:
		return ask(o, wire.OpStanding)
	case r.RolledBack != "":
		// Its vote could elect a leader that lacks an acknowledged write.
		return retry(damaged(r, o))
	case !o.Peers.AllTried && o.Uptime < askFirst && len(r.Members) > 1:
		return idleFor(askFirst-o.Uptime, nil)
	}
	// Once the others lack a quorum, this member's vote matters more and it starts.
	if p := quotaTooSmall(r, o, 1); p != nil {
		return idle(p)
	}
	d := start(o, ActStart, damaged(r, o))
	if o.Answer != nil && d.Act == ActIdle {
		d.Act = ActRetry
	}
	return d
}

func mayRebuild(r StateFile, o Observation) bool {
	return !failing(r, o) || o.Now.Sub(r.RebuiltAt).Abs() >= rebuildEvery
}

// failing reports whether etcd dies on data that is there, and is shown to be bad.
// Crashes alone never count, however many: a wrong setting causes them too.
func failing(r StateFile, o Observation) bool { return r.RolledBack != "" || o.Etcd.Exit.Damaged() }

// damage returns the evidence that the member's data is unusable, if any.
func damage(r StateFile, o Observation) string {
	switch {
	case o.Etcd.State == cluster.EtcdStopped && o.Data.MemberID == 0:
		return cmp.Or(o.Data.Damage, "the etcd directory has no WAL")
	case o.Etcd.State == cluster.EtcdStopped && o.Data.MemberID != r.MemberID:
		return "the etcd directory belongs to member " + o.Data.MemberID.String()
	case o.Etcd.Exit.Damaged() && !o.Etcd.Ready:
		return o.Etcd.Exit.Evidence()
	}
	return r.RolledBack
}

func damaged(r StateFile, o Observation) *problem.Problem {
	cause := damage(r, o)
	switch {
	case cause == "":
		return nil
	case !mayRebuild(r, o):
		return problem.New(problem.DataDamaged, "etcd cannot run on this node's data, which was already rebuilt within the last hour").Because(cause).
			Hintf("check the disk; the node rebuilds again after the hour, or at once with `supervisor rejoin`")
	}
	return problem.New(problem.DataDamaged, "etcd's data on this node is lost or damaged, and no quorum has confirmed that the cluster stands without it").Because(cause).
		Hintf("bring up the other members; this node then sets its data aside and joins again. Until then nothing is touched. If they are gone, `supervisor snapshot restore` rebuilds the cluster: from a snapshot or, with --skip-hash-check, from etcd/member/snap/db if only the WAL is damaged")
}

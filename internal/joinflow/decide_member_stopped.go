package joinflow

import (
	"cmp"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const (
	// rebuildEvery keeps a fault that follows the data, or a failing disk, from making the
	// node leave and join again and again.
	rebuildEvery = time.Hour

	// askFirst is how long a starting member waits for its peers to say whether its cluster
	// was replaced. Otherwise two old members that return together would serve it again.
	askFirst = 500 * time.Millisecond
)

// decideStopped decides whether a member's etcd may start.
func (m Member) decideStopped(s State, o Observation) Decision {
	if d, waiting := m.prepareFiles(s, o); waiting {
		return d
	}
	if o.Answer != nil && o.Answer.SenderIsCopy() {
		return foundCloned(o.Answer.Problem)
	}
	if d, waiting := m.doubtData(s, o); waiting {
		return d
	}
	if !o.Peers.AllTried && o.Uptime < askFirst && len(m.Members) > 1 {
		return idleFor(askFirst-o.Uptime, nil)
	}
	if why := quotaTooSmall(s, o, wholeQuota); why != nil {
		return idle(why)
	}
	d := startEtcd(o, ActStart, m.damageProblem(s, o))
	if o.Answer != nil && d.Act == ActIdle {
		d.Act = ActRetry // The next step would ask the leader again, so it needs a backoff.
	}
	return d
}

// prepareFiles has what comes before any other question about a stopped member: it keeps
// the evidence of a rollback, and sees that the CAs and the data are this cluster's.
func (m Member) prepareFiles(s State, o Observation) (_ Decision, waiting bool) {
	switch {
	case o.etcdExited(cluster.ExitRolledBack) && m.RolledBack == "":
		m.RolledBack = o.Etcd.Exit.Cause
		return save(s.becomeMember(m, o.here()), ""), true
	case m.MakeCAs && !o.hasCAs():
		return Decision{Act: ActCreateTrust}, true
	case m.MakeCAs:
		m.MakeCAs = false
		return save(s.becomeMember(m, o.here()), "made the CAs of the restored cluster"), true
	case !o.hasCAs():
		return seekCAs(s, o), true
	case o.Data.MemberID != 0 && o.Data.ClusterID != m.ClusterID:
		why := problem.New(problem.ClusterMismatch,
			"the etcd directory belongs to cluster %s, and this node to cluster %s", o.Data.ClusterID, m.ClusterID).
			Hintf("put this node's own data back, or run `supervisor rejoin --force` to set this data aside")
		return idle(why), true
	}
	return Decision{}, false
}

// doubtData keeps etcd stopped while something speaks against its data or its membership.
//
// Nothing is given up here. The node asks the leader to retire its member ID, and only the
// leader's answer lets applyRemoval set the data aside.
func (m Member) doubtData(s State, o Observation) (_ Decision, waiting bool) {
	canAsk := o.Answer == nil && o.Peers.QuorumSeen(m.ClusterID)
	mayBeUnlisted := m.failsOnItsData(o) || o.etcdExited(cluster.ExitExpelled)
	switch {
	case m.damage(o) != "" && canAsk && m.mayRebuild(s, o):
		return ask(o, wire.OpRetire), true
	case o.Data.MemberID != m.MemberID:
		// Run on an empty log, the member would have forgotten its votes.
		return retry(m.damageProblem(s, o)), true
	case mayBeUnlisted && !o.Peers.HeardEnough:
		return idle(nil), true
	case mayBeUnlisted && canAsk:
		return ask(o, wire.OpStanding), true
	case m.RolledBack != "":
		// Its vote could elect a leader that lacks an acknowledged write.
		return retry(m.damageProblem(s, o)), true
	}
	return Decision{}, false
}

// failsOnItsData reports whether etcd dies on data that is there, and is shown to be bad.
// Crashes alone never count, however many: a wrong setting causes them too.
func (m Member) failsOnItsData(o Observation) bool {
	return m.RolledBack != "" || o.Etcd.Exit.Damaged()
}

// mayRebuild applies rebuildEvery. Data that is simply gone is rebuilt without a limit.
func (m Member) mayRebuild(s State, o Observation) bool {
	return !m.failsOnItsData(o) || o.Now.Sub(s.RebuiltAt).Abs() >= rebuildEvery
}

// damage returns the evidence that the member's data cannot be used, or "" if there is none.
func (m Member) damage(o Observation) string {
	switch {
	case o.etcdStopped() && o.Data.MemberID == 0:
		return cmp.Or(o.Data.Damage, "the etcd directory has no WAL")
	case o.etcdStopped() && o.Data.MemberID != m.MemberID:
		return "the etcd directory belongs to member " + o.Data.MemberID.String()
	case o.Etcd.Exit.Damaged() && !o.Etcd.Ready:
		return o.Etcd.Exit.Evidence()
	}
	return m.RolledBack
}

// damageProblem says why damaged data has not been rebuilt, or is nil without damage.
func (m Member) damageProblem(s State, o Observation) *problem.Problem {
	evidence := m.damage(o)
	if evidence == "" {
		return nil
	}
	if !m.mayRebuild(s, o) {
		return problem.New(problem.DataDamaged,
			"etcd cannot run on this node's data, which was already rebuilt within the last hour").
			Because(evidence).
			Hintf("check the disk; the node rebuilds again after the hour, or at once with `supervisor rejoin`")
	}
	return problem.New(problem.DataDamaged,
		"etcd's data on this node is lost or damaged, and no quorum has confirmed that the cluster works without it").
		Because(evidence).
		Hintf("bring up the other members; this node then sets its data aside and joins again. " +
			"Until then nothing is touched. If they are gone, `supervisor snapshot restore` rebuilds the cluster: " +
			"from a snapshot or, with --skip-hash-check, from etcd/member/snap/db if only the WAL is damaged")
}

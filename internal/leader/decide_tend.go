package leader

import (
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// keptEvictions bounds the records of nodes that were evicted and never returned.
const keptEvictions = 64

// Tend returns the next step that the leader takes unasked.
func Tend(o Observation) Decision {
	for _, m := range o.View.Members {
		if !overdue(m, o) {
			continue
		}
		if o.Survey == nil {
			return survey()
		}
		if !o.answers(m) && o.removalRisk(m) == nil {
			return evict(m, "it has been silent for too long", o)
		}
	}
	return tendRecords(o)
}

func overdue(m cluster.Member, o Observation) bool {
	limit := o.Policy.EvictLearnerAfter
	if !m.Learner {
		// Dropping a dead voter pays only if the quorum shrinks with it: 4 become
		// 3, but 3 or 5 never shrink by themselves.
		voters := len(o.View.Members.Voters())
		if limit = o.Policy.EvictVoterAfter; cluster.Quorum(voters-1) == cluster.Quorum(voters) {
			return false
		}
	}
	return limit > 0 && o.Silent[m.ID] >= limit
}

// tendRecords rebuilds the records from the live nodes, and drops those that
// nobody can need any more. It sees only the keys of present and former members, so
// it never deletes one that a client has made up.
func tendRecords(o Observation) Decision {
	for _, m := range o.View.Members {
		stored, _ := o.record(m.ID)
		// A departure is kept: the removal that it announced may still commit.
		if want := m.Record(stored.Departure); stored != want && m.SupervisorURL != "" {
			return Decision{Record: &want}
		}
	}
	evictions := 0
	for _, r := range o.View.Records {
		if o.View.Members.Has(r.MemberID) {
			continue
		}
		evicted := r.Departure != cluster.DepartureRemoved
		if evicted {
			evictions++
		}
		back := slices.ContainsFunc(o.View.Members, func(m cluster.Member) bool {
			return m.NodeID == r.NodeID && r.NodeID != "" || evicted && m.Name == r.Name
		})
		if back || evicted && evictions > keptEvictions {
			return Decision{Forget: r.MemberID}
		}
	}
	return Decision{}
}

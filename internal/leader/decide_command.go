package leader

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// find says whom `member remove` means. It changes nothing.
func find(target string, o Observation) Decision {
	var id cluster.ID
	_ = id.UnmarshalText([]byte(target))
	named := o.View.Members.Where(func(m cluster.Member) bool { return m.Name == target })
	if m, listed := o.View.Members.Find(id); listed && len(named) == 0 {
		named = cluster.Members{m}
	}
	switch {
	case len(named) > 1:
		return refuse(problem.New(problem.BadRequest, "members %s and %s are both called %s", named[0].ID, named[1].ID, target).
			Hintf("give the ID instead"))
	case len(named) == 1:
		return answer(wire.OutcomeListed, named[0], o)
	}
	// An evicted node of that name must stay out too.
	former := cluster.Member{}
	if o.View.Spent {
		former = cluster.Member{ID: id, Name: target}
	}
	for _, r := range o.View.Records {
		if (r.Name == target || r.MemberID == id) && !o.View.Members.Has(r.MemberID) {
			former = cluster.Member{ID: r.MemberID, Name: r.Name, NodeID: r.NodeID}
			if r.Departure != cluster.DepartureRemoved {
				break
			}
		}
	}
	if former.ID == 0 {
		return refuse(problem.New(problem.NotFound, "this cluster has never had a member %q", target).Hintf("`supervisor member list` shows the members"))
	}
	return gone(former, o)
}

// dismiss removes the member that find returned, and never another.
func dismiss(req wire.Request, o Observation) Decision {
	m, listed := o.View.Members.Find(req.Found.ID)
	// After a removal whose reply was lost, the name may fairly be another node's.
	removed := o.departure(req.Found.ID) == cluster.DepartureRemoved
	back := o.View.Members.Where(func(m cluster.Member) bool {
		sameNode := m.NodeID != "" && m.NodeID == req.Found.NodeID
		return sameNode || m.Name == req.Target && (!removed || m.NodeID == "")
	})
	switch {
	case req.Found.ID == 0:
		return refuse(problem.New(problem.BadRequest, "the request names no member ID"))
	case !listed && len(back) > 0:
		return refuse(problem.New(problem.BadRequest, "%s has joined again, as member %s", back[0].Name, back[0].ID).
			Hintf("`supervisor member remove %s` removes that member", back[0].ID))
	case !listed:
		return removeForGood(req.Found, "", o)
	case o.Survey == nil:
		return survey()
	}
	if p := o.removalRisk(m); p != nil {
		return refuse(p)
	}
	if o.answers(m) && !req.Force {
		p := problem.New(problem.BadRequest, "%s is running and answers", m.Name).Hintf("run `supervisor leave` on it, or add --force")
		if _, replied := o.reply(m); !replied {
			return undecided(p) // Raft's word is up to a second old.
		}
		return refuse(p)
	}
	return removeForGood(m, "an operator asked", o)
}

// release serves `leave`, unless the node has called it off since it asked.
func release(m cluster.Member, o Observation) Decision {
	if s, replied := o.reply(m); replied && !s.Node.Leaving {
		return refuse(problem.New(problem.BadRequest, "%s no longer asks to leave", m.Name))
	}
	return removeForGood(m, "it is leaving", o)
}

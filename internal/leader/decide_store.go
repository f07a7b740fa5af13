package leader

import (
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

const (
	// roomAt is the Fullness below which NOSPACE is cleared. Any nearer, and the
	// next few writes would raise it again.
	roomAt = 0.9
	// worthwhile is the least gain for which a member's clients are made to wait,
	// unless a tenth of the quota is less.
	worthwhile = 100e6
)

// StoreObservation is everything that the leader's next chore may rest on.
type StoreObservation struct {
	Etcd cluster.EtcdStatus
	// Gauges has the members that serve.
	Gauges map[cluster.ID]cluster.EtcdGauges
	// Expired is the newest revision that compaction-retention lets go, or zero.
	Expired int64
}

// Chore is a kind of step.
type Chore string

// The chores.
const (
	Rest       Chore = ""
	Compact    Chore = "compact"
	Defragment Chore = "defragment"
	RaiseAlarm Chore = "raise-alarm"
	ClearAlarm Chore = "clear-alarm"
)

// StoreDecision is one chore, with the member or alarm that it is about.
type StoreDecision struct {
	Chore  Chore
	Member cluster.Member
	Alarm  cluster.Alarm
	Why    string
}

// DecideStore returns the leader's next chore.
func DecideStore(o StoreObservation) StoreDecision {
	for _, a := range o.Etcd.Alarms {
		// etcd keeps it, and with CORRUPT refuses every request for ever.
		if a.Member != 0 && !o.Etcd.Members.Has(a.Member) {
			return StoreDecision{Chore: ClearAlarm, Alarm: a, Why: "its member has been removed"}
		}
	}
	switch {
	case o.Etcd.Alarmed(cluster.AlarmCorrupt):
		return blame(o)
	case o.Etcd.Alarmed(cluster.AlarmNoSpace):
		return makeRoom(o)
	case o.unhealthy() != nil:
		return StoreDecision{}
	}
	return o.defragment("it is fragmented", func(g cluster.EtcdGauges) bool {
		gain, least := g.DBSize-g.DBInUse, int64(worthwhile)
		if g.Quota > 0 {
			least = min(least, g.Quota/10)
		}
		return gain >= least && (gain >= g.DBSize/2 || g.Fullness() >= cluster.LowQuota)
	})
}

// blame moves the CORRUPT alarm onto the members that are really odd, so that it
// ends with their removal and no other.
func blame(o StoreObservation) StoreDecision {
	c := cluster.Compare(o.Etcd.Members, o.Gauges)
	var due []cluster.Alarm
	for _, m := range c.Odd {
		due = append(due, cluster.Alarm{Kind: cluster.AlarmCorrupt, Member: m.ID})
	}
	if c.Split {
		due = append(due, cluster.Alarm{Kind: cluster.AlarmCorrupt})
	}
	for _, a := range due {
		if !slices.Contains(o.Etcd.Alarms, a) {
			return StoreDecision{Chore: RaiseAlarm, Alarm: a, Why: "the members' hashes say so"}
		}
	}
	for _, a := range o.Etcd.Alarms {
		compared := a.Member == 0 || o.Gauges[a.Member].Digest != cluster.Digest{}
		switch {
		case a.Kind != cluster.AlarmCorrupt || slices.Contains(due, a):
		case len(due) > 0 && compared:
			return StoreDecision{Chore: ClearAlarm, Alarm: a, Why: "another alarm names the odd member better"}
		case a.Member == 0 && c.Alike:
			return StoreDecision{Chore: ClearAlarm, Alarm: a, Why: "all voters have the same hash"}
		}
	}
	return StoreDecision{}
}

// makeRoom does not wait for every voter, since no write is served anyway.
func makeRoom(o StoreObservation) StoreDecision {
	full := func(g cluster.EtcdGauges) bool { return g.Fullness() >= roomAt }
	if !slices.ContainsFunc(o.Etcd.Members, func(m cluster.Member) bool { return full(o.Gauges[m.ID]) }) {
		i := slices.IndexFunc(o.Etcd.Alarms, func(a cluster.Alarm) bool { return a.Kind == cluster.AlarmNoSpace })
		return StoreDecision{Chore: ClearAlarm, Alarm: o.Etcd.Alarms[i], Why: "there is room again"}
	}
	if o.Expired > o.Etcd.Compacted {
		return StoreDecision{Chore: Compact, Why: "the database is full"}
	}
	return o.defragment("the database is full", full)
}

// defragment picks the next member that needs it, the leader last. One that is
// already packed would gain nothing, whatever its figures suggest.
func (o StoreObservation) defragment(why string, needs func(cluster.EtcdGauges) bool) (d StoreDecision) {
	for _, m := range o.Etcd.Members {
		if g, serves := o.Gauges[m.ID]; serves && !g.Packed && needs(g) {
			if d = (StoreDecision{Chore: Defragment, Member: m, Why: why}); m.ID != o.Etcd.MemberID {
				break
			}
		}
	}
	return d
}

// unhealthy returns the voters that do not serve.
func (o StoreObservation) unhealthy() cluster.Members {
	return o.Etcd.Members.Voters().Where(func(m cluster.Member) bool { return !o.serves(m) })
}

func (o StoreObservation) serves(m cluster.Member) bool {
	_, serves := o.Gauges[m.ID]
	return serves
}

// heir returns the serving voter that is best to lead in this member's place, if
// there is any: one that will not have to hand over again.
func (o StoreObservation) heir() (heir cluster.Member, found bool) {
	for _, m := range o.Etcd.Members.Voters().Without(o.Etcd.MemberID) {
		if g, serves := o.Gauges[m.ID]; serves && (!found || g.Packed) {
			heir, found = m, true
		}
	}
	return heir, found
}

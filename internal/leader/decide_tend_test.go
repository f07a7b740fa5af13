package leader

import (
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestEviction(t *testing.T) {
	long := silentFor(d, time.Hour)
	never := func(o *Observation) { o.Policy = Policy{} }
	marked := recorded(d, cluster.DepartureRemoved)
	table{
		"all are in touch":              {4, given{unprobed}, "rest"},
		"it probes first":               {4, given{dead(d), long, unprobed}, "probe"},
		"four voters become three":      {4, given{dead(d), long}, "remove d"},
		"not too early":                 {4, given{dead(d), silentFor(d, time.Hour-1), unprobed}, "rest"},
		"three never shrink":            {3, given{dead(c), silentFor(c, time.Hour), unprobed}, "rest"},
		"nor do five":                   {5, given{dead(d), long, unprobed}, "rest"},
		"not if it answers the probe":   {4, given{behind(d), offRaft(d), long}, "rest"},
		"not if it answers on raft":     {4, given{onlyOnRaft(d), long}, "rest"},
		"not at the cost of quorum":     {4, given{dead(d), long, behind(b), behind(c)}, "rest"},
		"a promise does not hold it up": {4, given{dead(d), long, behind(b), promised(c)}, "remove d"},
		"not if the policy says never":  {4, given{dead(d), long, never}, "rest"},
		"a learner goes sooner":         {4, given{learner(d), dead(d), silentFor(d, time.Minute)}, "remove d"},
		"a stale mark is taken back":    {4, given{dead(d), long, marked}, "write-record d (evicted)"},
		"it comes before the records":   {4, given{dead(d), long, withoutRecord(b)}, "remove d"},
	}.check(t, tended(MembershipLoop))
}

func TestRecords(t *testing.T) {
	unknownURL := entrySays(b, func(entry *cluster.Member) { entry.SupervisorURL = "" })
	formerOf := func(departure cluster.Departure, name string, node cluster.NodeID) condition {
		return func(o *Observation) {
			record := cluster.MemberRecord{MemberID: e, Name: name, NodeID: node, Departure: departure}
			o.View.Records = append(o.View.Records, record)
		}
	}
	evictions := func(count cluster.ID) condition {
		return func(o *Observation) {
			for id := range count {
				o.View.Records = append(o.View.Records, cluster.MemberRecord{MemberID: 100 + id, Name: "gone"})
			}
		}
	}
	evicted, removed := cluster.DepartureEvicted, cluster.DepartureRemoved
	table{
		"a deleted record is rebuilt":      {3, given{withoutRecord(b), unprobed}, "write-record b ()"},
		"not from nothing":                 {3, given{withoutRecord(b), unknownURL}, "rest"},
		"a departure is kept":              {3, given{recorded(b, removed), named(b, "x")}, "write-record b (removed)"},
		"a former member's is kept":        {3, given{recorded(e, evicted)}, "rest"},
		"until its node is back":           {3, given{formerOf(removed, "x", "node-b")}, "forget-record e (removed)"},
		"or, if evicted, its name is":      {3, given{formerOf(evicted, "b", "x")}, "forget-record e (evicted)"},
		"a removal outlasts its name":      {3, given{formerOf(removed, "b", "x")}, "rest"},
		"evictions are kept up to a limit": {3, given{evictions(keptEvictions - 1), recorded(e, evicted)}, "rest"},
		"and no further":                   {3, given{evictions(keptEvictions), recorded(e, "")}, "forget-record e ()"},
		"removals have no limit":           {3, given{evictions(keptEvictions), recorded(e, removed)}, "rest"},
	}.check(t, tended(MembershipLoop))
}

// A CORRUPT alarm refuses the write of a record, so that write must not stand in the way of clearing the alarm.
func TestNeitherLoopHoldsUpTheOther(t *testing.T) {
	both := given{withoutRecord(b), alarmed(cluster.AlarmCorrupt, e)}
	table{"membership": {3, both, "write-record b ()"}}.check(t, tended(MembershipLoop))
	table{"store": {3, both, "clear-alarm CORRUPT of e"}}.check(t, tended(StoreLoop))
}

// The loop takes "rest" to mean that no chore is due, and forgets how often the last one has failed.
func TestOnlyAProbeSaysThatChoresMustWait(t *testing.T) {
	due := alarmed(cluster.AlarmCorrupt, e)
	table{
		"the monitor's word is too old": {3, given{due, defragmenting(b), unprobed}, "probe"},
		"a probe's word counts":         {3, given{due, defragmenting(b)}, "rest"},
	}.check(t, tended(StoreLoop))
}

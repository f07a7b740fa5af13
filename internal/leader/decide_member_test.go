package leader

import (
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestPromote(t *testing.T) {
	namesake := given{learner(d), named(c, "d"), dead(c)}
	table{
		"it probes first":          {4, given{learner(d), unprobed}, "probe"},
		"it has caught up":         {4, given{learner(d)}, "promote d"},
		"with a voter down":        {4, given{learner(d), dead(c)}, "promote d"},
		"during a defragmentation": {4, given{learner(d), promised(b)}, "promote d"},
		"it is behind":             {4, given{learner(d), behind(d)}, "unknown: CatchingUp"},
		"raft's word is no proof":  {4, given{learner(d), onlyOnRaft(d)}, "unknown: PeerUnreachable"},
		"it is a voter already":    {4, given{unprobed}, "listed: d"},
		"it was evicted meanwhile": {3, nil, "evicted: d"},
		"it was removed meanwhile": {3, given{recorded(d, cluster.DepartureRemoved)}, "removed: d"},
		"its namesake goes first":  {4, append(given{silentFor(c, time.Hour)}, namesake...), "remove c"},
		"unless it was heard from": {4, namesake, "refused: NameConflict"},
	}.check(t, asked(wire.Request{Op: wire.OpPromote, From: voter(d)}))

	elsewhere := voter(d)
	elsewhere.Endpoints = endpointsAt(9)
	table{
		"it is not at its listed address": {4, given{learner(d)}, "unknown: CatchingUp"},
	}.check(t, asked(wire.Request{Op: wire.OpPromote, From: elsewhere}))
}

func TestMove(t *testing.T) {
	moved := voter(c)
	moved.Instance = "restarted"
	moved.Endpoints = endpointsAt(9)
	listedThere := func(id cluster.ID) condition {
		return entrySays(id, func(entry *cluster.Member) { entry.Endpoints = moved.Endpoints })
	}
	runsThere := probeSays(b, func(result *wire.ProbeResult) { result.Node.Endpoints = moved.Endpoints })
	table{
		"it probes first":              {3, given{unprobed}, "probe"},
		"the entry follows":            {3, given{dead(c)}, "update-address c to 127.0.0.9:2380"},
		"it has followed already":      {3, given{listedThere(c), unprobed}, "listed: c"},
		"the original still runs":      {3, nil, "refused: Cloned"},
		"another member runs there":    {3, given{dead(c), runsThere}, "refused: NameConflict"},
		"another is only listed there": {3, given{dead(c), listedThere(b)}, "update-address b to moved-2.invalid:2380"},
	}.check(t, asked(wire.Request{Op: wire.OpMove, From: moved}))
}

func TestRetire(t *testing.T) {
	stopped := voter(c)
	stopped.Etcd = cluster.EtcdSummary{State: cluster.EtcdStopped}
	table{
		"its entry goes":                {3, given{behind(c), offRaft(c)}, "remove c"},
		"not while its ID is on raft":   {3, given{behind(c)}, "unknown: CatchingUp"},
		"not at the cost of quorum":     {3, given{behind(c), offRaft(c), dead(b)}, "refused: NoQuorum"},
		"then it is told it may return": {2, nil, "evicted: c"},
	}.check(t, asked(wire.Request{Op: wire.OpRetire, From: stopped}))
}

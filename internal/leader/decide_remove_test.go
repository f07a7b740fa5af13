package leader

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Member 3 was found, and member 4 is listed by the time of the removal.
func TestRemovalOfAMemberThatIsGone(t *testing.T) {
	found := joinerAt("c", 3, "127.0.0.2").Member()
	for name, tt := range map[string]struct {
		target string
		node   cluster.NodeID
		want   wire.Outcome
	}{
		"its node is back":                  {"c", found.NodeID, wire.OutcomeRefused},
		"its node is back, asked for by ID": {found.ID.String(), found.NodeID, wire.OutcomeRefused},
		"an unknown node has its name":      {"c", "", wire.OutcomeRefused},
		"another node has its name":         {"c", "other", wire.OutcomeRemoved},
	} {
		t.Run(name, func(t *testing.T) {
			o := Observation{Probes: &Probes{}}
			o.View.Members = cluster.Members{{ID: 4, Name: "c", NodeID: tt.node}}
			o.View.Records = []cluster.MemberRecord{found.Record(cluster.DepartureRemoved)}
			d := Decide(wire.Request{Op: wire.OpRemove, Target: tt.target, Found: found, Force: true}, o)
			if d.Answer == nil || d.Answer.Outcome != tt.want {
				t.Fatalf("decides %+v, with the answer %+v", d, d.Answer)
			}
		})
	}
}

func TestWhatIsNotUnderstoodIsNoSuccess(t *testing.T) {
	var o Observation
	o.View.Members = cluster.Members{{ID: 1}}
	d := Decide(wire.Request{Op: "restart", From: wire.NodeStatus{MemberID: 1}}, o)
	if d.Answer == nil || d.Answer.Outcome != wire.OutcomeRefused {
		t.Errorf("an unknown request gets %+v", d.Answer)
	}
	for _, outcome := range []wire.Outcome{"", "postponed", wire.OutcomeRefused} {
		if got := (wire.Answer{Outcome: outcome}).Understood(); got.Outcome != wire.OutcomeUnknown || got.Problem == nil {
			t.Errorf("the bare outcome %q is taken for %+v", outcome, got)
		}
	}
}

func TestFind(t *testing.T) {
	table{
		"a member":            {3, given{unprobed}, "listed: c"},
		"two with one name":   {3, given{named(b, "c")}, "refused: BadRequest"},
		"an evicted member":   {2, given{recorded(c, cluster.DepartureEvicted)}, "evicted: c"},
		"a removed member":    {2, given{recorded(c, cluster.DepartureRemoved)}, "removed: c"},
		"nobody by that name": {2, nil, "refused: NotFound"},
	}.check(t, asked(wire.Request{Op: wire.OpFind, Target: "c"}))
	table{
		"a member by its ID":     {3, nil, "listed: c"},
		"a name comes before it": {3, given{named(b, "3")}, "listed: b"},
		"an ID without a record": {2, given{spent}, "evicted: c"},
	}.check(t, asked(wire.Request{Op: wire.OpFind, Target: "3"}))
}

func removalOf(id cluster.ID, force bool) func(Observation) Decision {
	return asked(wire.Request{Op: wire.OpRemove, Target: nameOf(id), Found: voter(id).Member(), Force: force})
}

func TestRemoveOnCommand(t *testing.T) {
	marked := recorded(c, cluster.DepartureRemoved)
	table{
		"it probes first":              {3, given{unprobed}, "probe"},
		"then it marks the record":     {3, given{dead(c)}, "write-record c (removed)"},
		"then it removes":              {3, given{dead(c), marked}, "remove c"},
		"then it probes again":         {2, given{marked, unprobed}, "probe"},
		"then it answers":              {2, given{marked}, "removed: c"},
		"an evicted node is kept out":  {2, nil, "write-record c (removed)"},
		"a running member needs force": {3, nil, "refused: BadRequest"},
		"whatever is promised":         {3, given{promised(b)}, "refused: BadRequest"},
		"it may have just died":        {3, given{onlyOnRaft(c)}, "unknown: BadRequest"},
		"quorum comes before force":    {3, given{dead(b)}, "refused: NoQuorum"},
	}.check(t, removalOf(c, false))
	table{
		"force removes a running member": {3, given{marked}, "remove c"},
		"but never costs quorum":         {3, given{marked, dead(b)}, "refused: NoQuorum"},
		"and waits for a promise":        {3, given{marked, promised(b)}, "unknown: CatchingUp"},
	}.check(t, removalOf(c, true))
	table{
		"the leader hands over":   {3, nil, "hand-over b"},
		"to a voter that serves":  {5, given{behind(b)}, "hand-over c"},
		"and that is not to stop": {5, given{promised(b)}, "hand-over c"},
		"the last voter stays":    {1, nil, "refused: BadRequest"},
	}.check(t, removalOf(a, true))
}

func TestRemovalUnderACorruptAlarm(t *testing.T) {
	const unassign = "unassign CORRUPT, and remove c"
	marked := recorded(c, cluster.DepartureRemoved)
	corrupt := alarmed(cluster.AlarmCorrupt, b)
	table{
		"the hashes differ":       {3, given{marked, corrupt, hashes(1, 1, 2)}, unassign},
		"one hash is unknown":     {3, given{marked, corrupt, hashes(1, 1, 1), dead(c)}, unassign},
		"the hashes agree":        {3, given{marked, corrupt, hashes(1, 1, 1)}, "remove c"},
		"the alarm is of another": {3, given{marked, alarmed(cluster.AlarmNoSpace, b)}, "remove c"},
	}.check(t, removalOf(c, true))
}

func TestLeave(t *testing.T) {
	leaving := probeSays(c, func(result *wire.ProbeResult) { result.Node.Leaving = true })
	table{
		"it probes first":           {3, given{unprobed}, "probe"},
		"it still wants to go":      {3, given{leaving}, "write-record c (removed)"},
		"it has called it off":      {3, nil, "refused: BadRequest"},
		"it misses the call":        {3, given{dead(c), recorded(c, cluster.DepartureRemoved)}, "remove c"},
		"not at the cost of quorum": {3, given{leaving, dead(b)}, "refused: NoQuorum"},
	}.check(t, asked(wire.Request{Op: wire.OpLeave, From: voter(c)}))
}

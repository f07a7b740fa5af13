package leader

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestMayDisrupt(t *testing.T) {
	const allowed Ground = ""
	noSpace := alarmed(cluster.AlarmNoSpace, a)
	impostor := probeSays(b, func(result *wire.ProbeResult) { result.Node = voter(e) })
	unresponsive := probeSays(b, func(result *wire.ProbeResult) { result.Node.Etcd.State = cluster.EtcdSilent })
	for name, tt := range map[string]struct {
		disruption Disruption
		member     cluster.ID
		voters     int
		conditions given
		want       Ground
	}{
		"nothing without a probe": {Removal, c, 3, given{learner(c), unprobed}, NoEvidence},
		"nothing without a rule":  {0, c, 3, nil, NoEvidence},

		"remove one of three":                  {Removal, c, 3, nil, allowed},
		"remove a dead one of three":           {Removal, c, 3, given{dead(c)}, allowed},
		"remove a live one beside a dead one":  {Removal, c, 3, given{dead(b)}, TooFewServe},
		"one that is only on raft is down":     {Removal, c, 3, given{onlyOnRaft(b)}, TooFewServe},
		"one that is behind is down":           {Removal, c, 3, given{behind(b)}, TooFewServe},
		"another node's proof does not count":  {Removal, c, 3, given{impostor}, TooFewServe},
		"a learner's proof does not count":     {Removal, c, 4, given{learner(d), dead(b)}, TooFewServe},
		"remove one of five beside a dead one": {Removal, c, 5, given{dead(b)}, allowed},
		"not beside two":                       {Removal, c, 5, given{dead(b), dead(d)}, TooFewServe},
		"remove the last voter":                {Removal, a, 2, given{learner(b)}, LastVoter},
		"a learner can always go":              {Removal, d, 4, given{learner(d), dead(b), promised(c)}, allowed},

		"a live voter waits for a promise":       {Removal, c, 3, given{promised(b)}, Busy},
		"and for another leader's order":         {Removal, c, 3, given{defragmenting(b)}, Busy},
		"so does one that raft still counts on":  {Removal, c, 3, given{promised(b), onlyOnRaft(c)}, Busy},
		"so does the leader":                     {Removal, a, 3, given{promised(b)}, Busy},
		"a dead voter does not wait":             {Removal, c, 3, given{promised(b), dead(c)}, allowed},
		"nor does one whose etcd is stopped":     {Removal, c, 3, given{promised(b), behind(c), offRaft(c)}, allowed},
		"nor does the promised one itself":       {Removal, b, 3, given{promised(b)}, allowed},
		"nor does one that the quorum can spare": {Removal, c, 5, given{promised(b)}, allowed},
		"a promise and a death add up":           {Removal, c, 5, given{promised(b), dead(d)}, Busy},
		"a promise to a learner costs no quorum": {Removal, c, 4, given{learner(d), promised(d)}, allowed},

		"defragment while all serve":           {Defragmentation, b, 3, nil, allowed},
		"not with a voter down, even of five":  {Defragmentation, b, 5, given{dead(e)}, TooFewServe},
		"not with a voter behind":              {Defragmentation, c, 3, given{behind(b)}, TooFewServe},
		"not with a voter that stops replying": {Defragmentation, c, 3, given{unresponsive}, TooFewServe},
		"a learner may be down":                {Defragmentation, b, 4, given{learner(d), dead(d)}, allowed},
		"not beside a promise":                 {Defragmentation, b, 5, given{promised(c)}, Busy},
		"not beside a learner's":               {Defragmentation, b, 4, given{learner(d), defragmenting(d)}, Busy},
		"not beside the leader's":              {Defragmentation, b, 3, given{defragmenting(a)}, Busy},
		"full: a voter may be down":            {Defragmentation, b, 3, given{noSpace, dead(c)}, allowed},
		"full: still one at a time":            {Defragmentation, b, 3, given{noSpace, defragmenting(c)}, Busy},

		"hand over to a voter that serves": {HandOver, b, 3, given{dead(c)}, allowed},
		"not to a learner":                 {HandOver, b, 3, given{learner(b)}, CannotLead},
		"not to one that is behind":        {HandOver, b, 3, given{behind(b)}, CannotLead},
		"not to itself":                    {HandOver, a, 3, nil, CannotLead},
		"not to one that is promised":      {HandOver, b, 3, given{promised(b)}, Busy},
	} {
		o := observed(tt.voters, tt.conditions...)
		member, _ := o.View.Members.Find(tt.member)
		got := allowed
		if objection := MayDisrupt(tt.disruption, member, o); objection != nil {
			got = objection.Ground
		}
		if got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

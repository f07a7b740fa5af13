package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestQuorumAndTolerance(t *testing.T) {
	for _, c := range []struct{ voters, live, quorum, tolerance int }{
		{1, 1, 1, 0},
		{2, 2, 2, 0},
		{3, 3, 2, 1},
		{3, 1, 2, -1},
		{4, 4, 3, 1},
		{5, 4, 3, 1},
	} {
		if Quorum(c.voters) != c.quorum || Tolerance(c.voters, c.live) != c.tolerance {
			t.Errorf("%+v: got %d and %d", c, Quorum(c.voters), Tolerance(c.voters, c.live))
		}
	}
}

func TestOnlyAMajorityOfVotersConvictsAMember(t *testing.T) {
	members := Members{{ID: 1}, {ID: 2}, {ID: 3}, {ID: 4, Learner: true}}
	for name, c := range map[string]struct {
		// hashes has one for each member; zero is no digest.
		hashes       []uint32
		odd          []ID
		split, alike bool
	}{
		"all agree":                   {hashes: []uint32{7, 7, 7, 7}, alike: true},
		"the first differs":           {hashes: []uint32{8, 7, 7, 7}, odd: []ID{1}},
		"the learner differs":         {hashes: []uint32{7, 7, 7, 8}, odd: []ID{4}},
		"a voter has none yet":        {hashes: []uint32{7, 7, 0, 7}},
		"a learner makes no majority": {hashes: []uint32{7, 8, 0, 7}},
		"no two voters agree":         {hashes: []uint32{7, 8, 9, 7}, split: true},
	} {
		gauges := map[ID]EtcdGauges{}
		for i, hash := range c.hashes {
			gauges[members[i].ID] = EtcdGauges{Digest: Digest{Hash: hash}}
		}
		got := Compare(members, gauges)
		var odd []ID
		for _, m := range got.Odd {
			odd = append(odd, m.ID)
		}
		if !slices.Equal(odd, c.odd) || got.Split != c.split || got.Alike != c.alike {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestHistoryFollowsOneBranch(t *testing.T) {
	twice := History{{Of: 1, By: 2}, {Of: 2, By: 3}}
	for name, c := range map[string]struct {
		next Replacement
		want History
	}{
		"the head is replaced":          {Replacement{Of: 3, By: 4}, History{{Of: 1, By: 2}, {Of: 2, By: 3}, {Of: 3, By: 4}}},
		"a cluster is replaced again":   {Replacement{Of: 2, By: 4}, History{{Of: 1, By: 2}, {Of: 2, By: 4}}},
		"an unrelated one is replaced":  {Replacement{Of: 9, By: 4}, History{{Of: 9, By: 4}}},
		"a restore replaces no cluster": {Replacement{By: 4}, History{{By: 4}}},
	} {
		if got := twice.Then(c.next); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
	if (History{{By: 4}}).Replaces(0) {
		t.Error("a node without a cluster counts as replaced")
	}
	if got := twice.Rivals(History{{Of: 2, By: 4}}); got != 2 {
		t.Errorf("two replacements of cluster 2 are rivals for %s", got)
	}
	if got := twice.Rivals(twice[:1]); got != 0 {
		t.Errorf("a history is the rival of its own beginning, for %s", got)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	var history History
	for id := ID(1); id <= 100; id++ {
		history = history.Then(Replacement{Of: id, By: id + 1})
	}
	if len(history) != keptReplacements || history.Head() != 101 {
		t.Errorf("it has %d entries, and ends in %s", len(history), history.Head())
	}
}

func TestAStrangerIsToldOnlyWhatTheMACCovers(t *testing.T) {
	history := History{{Of: 1, By: 2}, {Of: 2, By: 3, Node: "a", Snapshot: "sum", Origin: 1, Start: 9, MAC: "mac"}}
	if got := history.Signed(); !slices.Equal(got, History{{Of: 2, By: 3, MAC: "mac"}}) {
		t.Errorf("got %+v", got)
	}
}

func TestALaterTermCounts(t *testing.T) {
	accepted := Position{Revision: 10, Term: 2}
	if !accepted.Covers(accepted) || accepted.Covers(Position{11, 2}) || accepted.Covers(Position{9, 3}) {
		t.Error("a position covers the wrong writes")
	}
	short := LogEnd{Term: 3, Index: 5}
	long := LogEnd{Term: 2, Index: 9}
	if !short.After(long) || long.After(short) || short.After(short) {
		t.Error("logs are not compared as raft compares them")
	}
}

func TestNamesAndURLs(t *testing.T) {
	for name, valid := range map[string]bool{
		"a": true, "node-1.example_org": true, strings.Repeat("a", 253): true,
		"": false, "-a": false, "a b": false, "a=b": false, "a\n": false, "é": false, strings.Repeat("a", 254): false,
	} {
		if (CheckName(name) == nil) != valid {
			t.Errorf("name %q: valid is %v", name, !valid)
		}
	}
	for url, valid := range map[string]bool{
		URL("a", 1): true, URL("::1", 9345): true,
		"http://a:1": false, "https://a": false, "https://a:1/": false, "https://user@a:1": false,
	} {
		if (CheckURL(url) == nil) != valid {
			t.Errorf("URL %q: valid is %v", url, !valid)
		}
	}
}

func TestTrustPrintsRedacted(t *testing.T) {
	holder := struct{ Trust Trust }{Trust("private key")}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
		if got := fmt.Sprintf(verb, holder.Trust); got != "[redacted]" {
			t.Errorf("%s prints %s", verb, got)
		}
		if got := fmt.Sprintf(verb, &holder); !strings.Contains(got, "[redacted]") {
			t.Errorf("%s prints a field as %s", verb, got)
		}
	}
}

package api

import (
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// infoOfMembers has a member for each letter: V for a voter that answers, v for one that does
// not, and L for a learner that answers.
func infoOfMembers(letters string, tolerance int) Info {
	info := Info{FailureTolerance: tolerance}
	for _, letter := range letters {
		info.Members = append(info.Members, MemberInfo{IsLearner: letter == 'L', Reachable: letter != 'v'})
	}
	return info
}

func TestWhenAGoalIsReached(t *testing.T) {
	safe := Goal{SafeToStop: true}
	for name, c := range map[string]struct {
		goal  Goal
		info  Info
		lacks string
	}{
		"any voter with quorum":     {Goal{}, infoOfMembers("VVv", 0), ""},
		"enough voters":             {Goal{Voters: 3}, infoOfMembers("VVV", 1), ""},
		"a voter does not answer":   {Goal{Voters: 3}, infoOfMembers("VVv", 0), "2 of the 3 wanted"},
		"a learner does not count":  {Goal{Voters: 3}, infoOfMembers("VVL", 0), "2 of the 3 wanted"},
		"one of three may stop":     {safe, infoOfMembers("VVV", 1), ""},
		"a second of five may stop": {safe, infoOfMembers("VVVVv", 1), ""},
		"a second of three may not": {safe, infoOfMembers("VVv", 0), "1 of 3 voters would be live, and 2 are needed"},
		"one of two may not":        {safe, infoOfMembers("VV", 0), "1 of 2 voters would be live"},
		"the only voter may not":    {safe, infoOfMembers("VL", 0), "0 of 1 voters would be live"},
		"safe, but too few":         {Goal{Voters: 5, SafeToStop: true}, infoOfMembers("VVV", 1), "3 of the 5 wanted"},
	} {
		unmet := c.goal.Unmet(c.info)
		if (unmet == nil) != (c.lacks == "") || unmet != nil && !strings.Contains(unmet.Message, c.lacks) {
			t.Errorf("%s: got %v, want %q", name, unmet, c.lacks)
		}
	}
}

func TestAGoalAboutOtherMembersNeedsAProbe(t *testing.T) {
	for goal, want := range map[Goal]bool{{}: false, {Voters: 1}: true, {SafeToStop: true}: true} {
		if got := goal.NeedsProbe(); got != want {
			t.Errorf("%+v: got %t", goal, got)
		}
	}
}

func TestOnlyACriticalProblemNeedsTheOperator(t *testing.T) {
	warning := problem.Problem{Severity: problem.Warning}
	critical := problem.Problem{Severity: problem.Critical}
	for _, c := range []struct {
		problems []problem.Problem
		want     bool
	}{
		{nil, false},
		{[]problem.Problem{warning}, false},
		{[]problem.Problem{warning, critical}, true},
	} {
		if got := (Info{Problems: c.problems}).NeedsOperator(); got != c.want {
			t.Errorf("%+v: got %t", c.problems, got)
		}
	}
}

package api

import (
	"testing"
)

func TestWhatACommandDoesWithAPlan(t *testing.T) {
	ifEmpty := RestoreOptions{IfEmpty: true}
	dropLeases := RestoreOptions{DropLeases: true}
	for name, c := range map[string]struct {
		asked RestoreOptions
		plan  RecoveryPlan
		want  PlanStep
	}{
		"no options":                    {RestoreOptions{}, RecoveryPlan{}, PlanAskOperator},
		"leases are dropped":            {dropLeases, RecoveryPlan{DropLeases: true}, PlanAskOperator},
		"no cluster was found":          {ifEmpty, RecoveryPlan{IfEmpty: true}, PlanCarryOut},
		"a cluster was found":           {ifEmpty, RecoveryPlan{Existing: "a cluster runs at a"}, PlanUnneeded},
		"an old daemon and if-empty":    {ifEmpty, RecoveryPlan{}, PlanIgnoresOptions},
		"an old daemon and drop-leases": {dropLeases, RecoveryPlan{}, PlanIgnoresOptions},
		"an option nobody asked for":    {RestoreOptions{}, RecoveryPlan{IfEmpty: true}, PlanIgnoresOptions},
	} {
		if got := c.plan.NextStep(c.asked); got != c.want {
			t.Errorf("%s: got step %d, want %d", name, got, c.want)
		}
	}
}

package api

// RestoreOptions are the options of a restore that its plan must confirm. A forced quorum has none.
type RestoreOptions struct {
	IfEmpty    bool
	DropLeases bool
}

// PlanStep is what a command does with the plan that the daemon has made.
type PlanStep int

const (
	// PlanAskOperator carries the plan out only if the operator agrees.
	PlanAskOperator PlanStep = iota
	// PlanCarryOut carries the plan out without a question.
	PlanCarryOut
	// PlanUnneeded withdraws the plan and succeeds, because a cluster exists already.
	PlanUnneeded
	// PlanIgnoresOptions withdraws the plan and fails, because the daemon is too old for the options.
	PlanIgnoresOptions
)

// NextStep decides what to do with a plan that was asked for with these options.
func (p RecoveryPlan) NextStep(asked RestoreOptions) PlanStep {
	if p.Existing != "" {
		return PlanUnneeded
	}
	// An older daemon ignores the options that it does not know. It would roll back the
	// very cluster that IfEmpty is meant to protect.
	confirmed := RestoreOptions{IfEmpty: p.IfEmpty, DropLeases: p.DropLeases}
	if confirmed != asked {
		return PlanIgnoresOptions
	}
	// With IfEmpty the daemon has found no cluster, so nothing can be lost.
	if p.IfEmpty {
		return PlanCarryOut
	}
	return PlanAskOperator
}

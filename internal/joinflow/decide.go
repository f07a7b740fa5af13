package joinflow

import "github.com/etcdsupervisor/etcd-supervisor/internal/problem"

// Decide returns the next step. It first looks at what can interrupt any stage, most
// urgent first, and otherwise leaves the step to the stage.
func Decide(s State, o Observation) Decision {
	// Old data moves away first, so that no new data can be taken for the old.
	if s.SetAside != nil {
		return finishSetAside(s, o)
	}
	// A restore that is saved has taken effect. Nothing may come before its end.
	if is[Restoring](s.Stage) {
		return s.Stage.decide(s, o)
	}
	if recoveryAtWork(o) {
		return makeWayForRecovery(s, o)
	}
	// A replaced cluster must stop taking writes, whatever else is going on. It has no
	// leader to ask, so Superseded answers commands itself.
	if d, found := noticeReplacement(s, o); found {
		return d
	}
	if is[Superseded](s.Stage) {
		return s.Stage.decide(s, o)
	}
	if d, decided := applyCommand(s, o); decided {
		return d
	}
	if why := waitForClock(s, o); why != nil {
		return idle(why)
	}
	return s.Stage.decide(s, o)
}

// waitForClock holds a node back while its clock is not set, because certificates made
// now would be invalid. An etcd that is running carries on, and a node that stays out
// anyway has a better reason to show.
func waitForClock(s State, o Observation) *problem.Problem {
	if !o.etcdStopped() || is[Removed](s.Stage) || is[Cloned](s.Stage) {
		return nil
	}
	return problem.OfUnsetClock(o.Now)
}

func finishSetAside(s State, o Observation) Decision {
	// Stopping also forgets the exits that the old data caused. A founder keeps them, and
	// with them its backoff, since its next start would fail as the last one did.
	oldExits := o.Etcd.Exit != nil && !is[Founding](s.Stage)
	if !o.etcdStopped() || oldExits {
		return Decision{Act: ActStop}
	}
	if o.LastAct != ActSetAside {
		return Decision{Act: ActSetAside}
	}
	s.SetAside = nil
	return save(s, "")
}

// initiator is who wants data set aside. It is part of the folder's name, by which the
// automatic copies are found and pruned.
type initiator string

const (
	automatic  initiator = "auto"
	byOperator initiator = "operator"
)

// newSetAside names a folder by the time, the initiator and one word for the cause.
// Package datadir knows its own folders by this form, and prunes no others.
func newSetAside(o Observation, by initiator, cause string) SetAside {
	when := o.Now.UTC().Format("20060102T150405.000Z")
	return SetAside{Name: when + "-" + string(by) + "-" + cause}
}

// strayData reports data in a stage that should have none. It may be the only copy of
// something, so the node waits for a person.
func strayData() *problem.Problem {
	return problem.New(problem.DataDamaged, "the etcd directory holds data that state.json does not know about").
		Hintf("if you do not need that data, `supervisor rejoin --force` sets it aside")
}

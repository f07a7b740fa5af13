package sim

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
)

// This file runs `force-quorum` as the daemon does. It holds the join loop, so that etcd
// stays stopped while its log is replayed. Rounds pass meanwhile, and other faults strike.

// holdStage is how far a forced quorum has come.
type holdStage int

const (
	// stoppingEtcd waits for the answer to Hold.
	stoppingEtcd holdStage = iota
	// replayingLog reads the stopped etcd's data.
	replayingLog
	// committing waits for the join loop to put the new cluster in place.
	committing
)

// hold is a forced quorum that is under way. A crash ends it.
type hold struct {
	attempt *attempt
	stage   holdStage
	// stopped and release are the results of Hold.
	stopped <-chan joinflow.Verdict
	release func()
	// replayRounds is for how many more rounds the replay runs.
	replayRounds int
}

// beginForcing starts `force-quorum` with a replay that takes so many rounds.
func (w *world) beginForcing(m *machine, replayRounds int) {
	a := w.planRecovery(m, forceQuorum)
	if a == nil {
		return
	}
	w.tell(m, "is told: force-quorum")
	h := &hold{attempt: a, stage: stoppingEtcd, replayRounds: replayRounds}
	h.stopped, h.release = m.p.flow.Hold()
	m.p.hold = h
}

// continueForcing does one round's work on the forced quorum.
func (p *process) continueForcing() {
	if p.verdict != nil {
		return // The join loop has a command to answer first.
	}
	switch p.hold.stage {
	case stoppingEtcd:
		p.awaitStop()
	case replayingLog:
		p.replayLog()
	case committing:
		p.endHold()
	}
}

func (p *process) awaitStop() {
	select {
	case verdict := <-p.hold.stopped:
		if verdict.Refusal != nil {
			p.endHold()
			return
		}
		p.w.checkHoldHasStoppedEtcd(p)
		p.w.tell(p.m, "replays its log")
		p.hold.attempt.includeReplayed(p.m.disk.data)
		p.hold.stage = replayingLog
	default:
	}
}

func (p *process) replayLog() {
	h := p.hold
	switch {
	case p.w.strikes(replayFails):
		p.w.tell(p.m, "fails to replay its log")
		p.endHold()
	case p.w.strikes(commandDuringReplay):
		p.w.tell(p.m, "is told: rejoin --force")
		p.submit(joinflow.Command{Intent: joinflow.IntentRejoin, Force: true})
	case h.replayRounds > 0:
		h.replayRounds--
	default:
		p.w.reach(pathHoldCommits)
		h.stage = committing
		p.commitRecovery(h.attempt)
	}
}

func (p *process) endHold() {
	p.hold.release()
	p.hold = nil
	p.w.tell(p.m, "ends the hold")
}

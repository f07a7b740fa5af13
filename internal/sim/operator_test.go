package sim

import (
	"context"
	"fmt"

	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// This file has an operator's commands, except for the recoveries.

// command runs `leave` or `rejoin` on a machine, unless another command is at work there.
func (w *world) command(m *machine, intent joinflow.Intent) {
	if m.p == nil || m.p.verdict != nil {
		return
	}
	w.tell(m, "is told: %s", intent)
	m.p.submit(joinflow.Command{Intent: intent})
	switch intent {
	case joinflow.IntentPurge:
		m.disk.purgeOrdered = true
	case joinflow.IntentRejoin:
		m.banned = false
		m.disk.purged = false
	}
}

// submit hands a command to the join loop. The operator waits for as long as it takes.
func (p *process) submit(command joinflow.Command) {
	command.Actor = "operator"
	p.intent = command.Intent
	p.verdict, _ = p.flow.Submit(command)
}

// collectVerdict ends the command that was waiting, if it has its answer.
func (p *process) collectVerdict() {
	select {
	case verdict := <-p.verdict:
		p.verdict = nil
		p.w.tell(p.m, "verdict: %s", describe(verdict.Message, verdict.Refusal))
		p.w.checkHoldRefusesCommand(p, verdict)
		if verdict.Refusal == nil {
			p.noteSuccess()
		}
	default:
	}
}

// noteSuccess holds the node to what it has told the operator about a purge.
func (p *process) noteSuccess() {
	switch p.intent {
	case joinflow.IntentPurge:
		p.w.checkPurgeIsComplete(p)
		p.m.disk.purgeOrdered = false
		p.m.disk.purged = true
	case joinflow.IntentRejoin:
		p.m.disk.purgeOrdered = false
	}
}

// removeMember runs `member remove --force` on one machine, with the name of another.
// Like the real command, it first finds the member and then removes it by its ID.
func (w *world) removeMember(through, target *machine) {
	ctx := context.Background()
	w.beginStep()
	request := wire.Request{
		Op:     wire.OpFind,
		From:   through.p.flow.Self().NodeStatus,
		Target: target.name,
		Force:  true,
		Actor:  fmt.Sprint("operator ", len(w.removable)),
	}
	w.removable[request.Actor] = w.currentGroup().now().members
	answer := w.serve(ctx, through.p, request)
	if answer.Problem == nil {
		request.Op = wire.OpRemove
		request.Found = answer.Member
		target.farewell = request
		w.late = append(w.late, request)
		answer = w.serve(ctx, through.p, request)
	}
	w.tell(through, "member remove %s: %s", target.name, describe(string(answer.Outcome), answer.Problem))
	if answer.Outcome == wire.OutcomeRemoved {
		target.noteReportedRemoval(answer.Member)
	}
}

// forceRejoinIfAsked runs `rejoin --force` on a node whose status says that it holds
// writes of a replaced cluster, and needs an operator.
func (w *world) forceRejoinIfAsked(m *machine) {
	shown := m.p.flow.Self().Problem
	asks := shown != nil && shown.Reason == problem.Superseded && shown.Severity == problem.Critical
	if !asks || m.busy() {
		return
	}
	w.checkNeedsOperator(m)
	w.tell(m, "is told: rejoin --force")
	m.forced = m.disk.data
	m.p.submit(joinflow.Command{Intent: joinflow.IntentRejoin, Force: true})
}

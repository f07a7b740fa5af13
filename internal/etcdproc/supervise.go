package etcdproc

import (
	"context"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
)

// tick is how often the manager looks at a child for signs of a hang.
const tick = 500 * time.Millisecond

// vitals is what the manager has seen of one child. Times are counted in ticks and not read from a clock, so that a
// pause of this process or of the whole machine is not held against the child.
type vitals struct {
	// silentFor is the time since the child's last report.
	silentFor time.Duration
	// readyFor is how long etcd has been ready for clients.
	readyFor time.Duration
	// stalled is what the last report said.
	stalled  bool
	deadlock deadlockWatch
}

// supervise follows one child to its end.
func (m *Manager) supervise(ctx context.Context, proc *process) {
	defer close(proc.reaped)
	defer proc.cancelExamination()
	reports, ended := proc.follow(m.relay)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var seen vitals
	for {
		select {
		case report := <-reports:
			m.takeReport(report, &seen)
		case <-ticker.C:
			m.checkForHang(proc, &seen)
		case end := <-ended:
			m.finish(ctx, proc, end)
			return
		}
	}
}

// takeReport replaces the status with the child's, but keeps the two facts that only the parent knows.
func (m *Manager) takeReport(report child.Report, seen *vitals) {
	seen.silentFor = 0
	seen.stalled = report.Stalled
	m.editStatus(func(status *cluster.EtcdStatus) {
		next := *report.Status
		next.RefusesClients = status.RefusesClients
		next.Exit = status.Exit
		if seen.readyFor >= stableAfter {
			next.Exit = nil
		}
		*status = next
	})
}

// checkForHang counts one tick, and kills a child that has been silent or deadlocked for too long.
func (m *Manager) checkForHang(proc *process, seen *vitals) {
	if m.Status().Ready {
		seen.readyFor += tick
	}
	seen.silentFor += tick
	busy := seen.stalled && isBusy(proc.pid())
	seen.deadlock.look(tick, seen.stalled, busy)

	limit := m.cfg.HangTimeout
	switch {
	case seen.silentFor >= limit:
		proc.kill("etcd answered nothing for " + limit.String() + " and was killed")
	case seen.deadlock.overdue(limit, m.Status().Defragmenting):
		proc.kill("etcd made no progress for " + limit.String() +
			", although it was neither computing nor waiting for the disk, and was killed")
	case seen.silentFor > 2*child.Beat:
		m.editStatus(func(status *cluster.EtcdStatus) {
			status.State = cluster.EtcdSilent
			status.Quorum = false
		})
	}
}

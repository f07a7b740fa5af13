package etcdproc

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

const (
	// nearlyFull is the free space below which a crash is laid to the disk: writing
	// to a mapped file on a full disk faults without naming the cause.
	nearlyFull = 8 << 20
	// crashesToExamine is how many crashes in a row it takes to examine the files.
	// Reading a large database is slow, and most crashes do not come again.
	crashesToExamine = 3
	// restFactor keeps a crash loop from reading a large, sound database without
	// end. The next examination waits this many times as long as the last one took.
	restFactor = 10
)

// classify names the failures that etcd's last words explain. What remains is
// ExitCrashed, which says nothing about the data until that has been examined.
func classify(end ending, diskFull bool) cluster.ExitKind {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(end.cause, p) })
	}
	switch {
	case says(syscall.ENOSPC.Error(), syscall.EDQUOT.Error()):
		return cluster.ExitDiskFull
	case says(syscall.EADDRINUSE.Error()):
		return cluster.ExitPortInUse
	case end.kind == cluster.ExitExpelled || end.kind == cluster.ExitLocked:
		return end.kind
	case end.kind != cluster.ExitCrashed: // That includes a kind which a child has no way to know.
		return cluster.ExitEnvironment
	case says("file already locked"): // etcd's words for a segment of the WAL.
		return cluster.ExitLocked
	case says("tocommit("):
		// The leader knows that this member once stored an entry that its log now
		// lacks. The files alone cannot show that, since an older copy is sound.
		return cluster.ExitRolledBack
	case diskFull:
		return cluster.ExitDiskFull
	case says(syscall.EACCES.Error(), syscall.EPERM.Error(), syscall.EROFS.Error(), syscall.EMFILE.Error(),
		syscall.EFBIG.Error(), syscall.ENOMEM.Error(), syscall.EAGAIN.Error(), "out of memory", "file descriptor limit",
		"downgrade", "is not supported", "data inconsistency with peers"):
		return cluster.ExitEnvironment
	}
	return cluster.ExitCrashed
}

// finish puts a child's end into the status.
//
// The state becomes "stopped" only after any examination of the files. Until then
// the join loop neither starts etcd on them nor moves them.
func (m *Manager) finish(ctx context.Context, p *process, end ending) {
	m.client.CloseIdleConnections()
	m.relay.clientRefusal.Store(nil)
	var exit *cluster.Exit
	if !p.wanted.Load() {
		exit = m.account(end)
	}
	// The files that a founder lacks are no damage: it has not made them yet.
	if exit != nil && !p.founding && exit.Kind == cluster.ExitCrashed && exit.Streak >= crashesToExamine {
		m.edit(func(s *cluster.EtcdStatus) {
			*s = cluster.EtcdStatus{EtcdSummary: cluster.EtcdSummary{State: cluster.EtcdLoading}, Exit: s.Exit}
		})
		exit.Files = m.examiner.examine(ctx, m.Status().Exit)
	}
	m.edit(func(s *cluster.EtcdStatus) {
		m.current = nil
		*s = cluster.EtcdStatus{EtcdSummary: cluster.EtcdSummary{State: cluster.EtcdStopped}, Exit: exit}
	})
}

// account counts and logs an unwanted end, and sets the time of the next start.
func (m *Manager) account(end ending) *cluster.Exit {
	end.cause = datadir.Readable(end.cause)
	free, err := m.cfg.Spec.Dir.FreeBytes()
	diskFull := err == nil && free < nearlyFull
	exit := &cluster.Exit{Kind: classify(end, diskFull), Cause: end.cause, Streak: 1, RetryAt: clock.Now()}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.exits++
	previous := m.status.Exit
	if previous == nil {
		m.pause.Reset()
	} else {
		exit.RetryAt = exit.RetryAt.Add(m.pause.NextBackOff())
	}
	if previous != nil && previous.Kind == exit.Kind {
		exit.Streak = previous.Streak + 1
	}
	if exit.Streak == 1 {
		m.cfg.Log.Warn().Str("kind", string(exit.Kind)).Str("cause", exit.Cause).Msg("etcd stopped")
	}
	return exit
}

// examiner has the files of a crashing etcd examined. One goroutine uses it at a time.
type examiner struct {
	// check is etcdfile.Examine on the node's directory.
	check     func(context.Context) error
	restUntil time.Time
}

// examine returns what is known of the files after the crash that followed previous.
//
// Damage is never carried over from an earlier crash. Somebody may have put sound
// files in place since then.
func (e *examiner) examine(ctx context.Context, previous *cluster.Exit) *cluster.Examination {
	examinedBefore := previous != nil && previous.Files != nil
	if examinedBefore && !previous.Damaged() && time.Now().Before(e.restUntil) {
		return previous.Files
	}
	began := time.Now()
	err := e.check(ctx)
	e.restUntil = time.Now().Add(restFactor * time.Since(began))
	switch {
	case err == nil:
		return &cluster.Examination{Verdict: cluster.FilesSound}
	case etcdfile.IsDamage(err):
		return &cluster.Examination{Verdict: cluster.FilesDamaged, Detail: err.Error()}
	}
	obstacle := problem.Of(err, problem.EtcdFailed)
	return &cluster.Examination{Verdict: cluster.FilesUnchecked, Detail: cmp.Or(obstacle.Cause, obstacle.Message)}
}

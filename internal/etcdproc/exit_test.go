package etcdproc

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
)

func managerThatChecks(t *testing.T, check func(context.Context) error) *Manager {
	m := New(Config{Spec: child.Spec{Dir: datadir.Dir(t.TempDir())}, Log: zerolog.Nop(), Changed: func() {}})
	m.examiner.check = check
	return m
}

func crash(t *testing.T, m *Manager, times int) *cluster.Exit {
	for range times {
		m.finish(t.Context(), new(process), ending{cluster.ExitCrashed, "panic: something new"})
	}
	return m.Status().Exit
}

func TestCrashesAreDamageOnlyWithAFinding(t *testing.T) {
	for want, result := range map[cluster.FilesVerdict]error{
		cluster.FilesSound:     nil,
		cluster.FilesUnchecked: errors.New("signal: killed"),
		cluster.FilesDamaged:   etcdfile.Damage("page 7 is bad"),
	} {
		m := managerThatChecks(t, func(context.Context) error { return result })
		if exit := crash(t, m, crashesToExamine-1); exit.Files != nil {
			t.Errorf("the files are examined after %d crashes", exit.Streak)
		}
		exit := crash(t, m, 10)
		if exit.Files.Verdict != want || exit.Damaged() != (want == cluster.FilesDamaged) {
			t.Errorf("after a check that says %v the files are %+v", result, exit.Files)
		}
	}
}

func TestEtcdIsNotStoppedUntilItsFilesAreExamined(t *testing.T) {
	var m *Manager
	var during cluster.EtcdState
	m = managerThatChecks(t, func(context.Context) error {
		during = m.Status().State
		return nil
	})
	crash(t, m, crashesToExamine)
	if after := m.Status().State; during != cluster.EtcdLoading || after != cluster.EtcdStopped {
		t.Errorf("etcd is %q during the examination, and %q after it", during, after)
	}
}

func TestSoundFilesGetARestButAFindingIsNeverCarriedOver(t *testing.T) {
	result := etcdfile.Damage("page 7 is bad")
	m := managerThatChecks(t, func(context.Context) error { return result })
	crash(t, m, crashesToExamine)

	result = nil
	m.examiner.restUntil = time.Now().Add(time.Hour)
	if crash(t, m, 1).Damaged() {
		t.Fatal("files that were replaced still count as damaged")
	}

	result = etcdfile.Damage("page 8 is bad")
	m.examiner.restUntil = time.Now().Add(time.Hour)
	if crash(t, m, 1).Damaged() {
		t.Fatal("sound files were examined again at once")
	}
	m.examiner.restUntil = time.Now()
	if !crash(t, m, 1).Damaged() {
		t.Fatal("later damage is never found")
	}
}

func TestTheFilesThatAFounderLacksAreNoDamage(t *testing.T) {
	m := managerThatChecks(t, func(context.Context) error { return etcdfile.Damage("the database is missing") })
	for range crashesToExamine {
		m.finish(t.Context(), &process{founding: true}, ending{cluster.ExitCrashed, "panic: something new"})
	}
	if exit := m.Status().Exit; exit.Damaged() {
		t.Errorf("its files are %+v", exit.Files)
	}
}

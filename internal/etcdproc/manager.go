// Package etcdproc spawns, watches, questions and stops the etcd child, and
// reads etcd's directory while no child runs.
//
// It never restarts the child: it reports how the last one ended and when the
// next may start, and the join loop decides. All that it does unasked is
// to kill a child that has hung, and to examine the files of one that keeps crashing.
package etcdproc

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"reflect"
	"sync"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

const (
	// stableAfter is how long a child must serve for earlier exits to be forgotten.
	stableAfter = 10 * time.Second
	// stopTimeout is how long a child may take to stop before it is killed.
	stopTimeout = 5 * time.Second
)

// Config is what a Manager needs.
type Config struct {
	Spec        child.Spec
	HangTimeout time.Duration
	Log         zerolog.Logger
	// Changed is called whenever Status would differ in more than its gauges.
	Changed func()
}

// Manager runs at most one child at a time.
type Manager struct {
	cfg      Config
	client   *http.Client
	relay    *logRelay
	examiner examiner

	mu      sync.Mutex
	current *process
	status  cluster.EtcdStatus
	pause   *backoff.ExponentialBackOff
	routes  child.Routes
	exits   int
}

// New returns a Manager with no child.
func New(cfg Config) *Manager {
	m := &Manager{cfg: cfg, client: socketClient(cfg.Spec.Dir), relay: newLogRelay(cfg.Log)}
	m.status.State = cluster.EtcdStopped
	m.examiner.check = func(ctx context.Context) error { return etcdfile.Examine(ctx, cfg.Spec.Dir) }
	m.pause = backoff.NewExponentialBackOff(backoff.WithInitialInterval(200*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(0.2), backoff.WithMaxInterval(4*time.Second), backoff.WithMaxElapsedTime(0))
	return m
}

// Status returns the latest word on the child.
func (m *Manager) Status() cluster.EtcdStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}

// Exits counts the children that ended without being asked to.
func (m *Manager) Exits() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.exits
}

// Problems reports a full disk that etcd survives. A learner with no room for its
// snapshot only warns, and is sent it again.
func (m *Manager) Problems() []problem.Problem {
	if c := m.relay.noSpace.Load(); c != nil && time.Since(c.at) < stableAfter && !m.Status().Serving() {
		return []problem.Problem{*problem.OfFullDisk(c.text)}
	}
	return nil
}

// Start spawns a child on the existing data, or with found a new cluster's.
func (m *Manager) Start(found bool) error {
	defer m.cfg.Changed()
	return testhook.Around("start-etcd", func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.current != nil {
			return errors.New("etcd is already running")
		}
		spec := m.cfg.Spec
		if found {
			if err := checkRoom(spec.Dir); err != nil {
				return err
			}
		}
		spec.Found, spec.Routes = found, m.routes
		p, err := spawn(spec)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(context.Background())
		p.cancel = cancel
		m.current = p
		m.status = cluster.EtcdStatus{EtcdSummary: cluster.EtcdSummary{State: cluster.EtcdLoading}, Exit: m.status.Exit}
		m.cfg.Log.Debug().Int("pid", p.pid()).Msg("started etcd")
		go m.supervise(ctx, p)
		return nil
	})
}

// Stop ends the child, if there is one, and forgets how earlier ones ended.
func (m *Manager) Stop() {
	m.mu.Lock()
	p, loading := m.current, m.status.State != cluster.EtcdRunning
	m.mu.Unlock()
	if p != nil {
		p.wanted.Store(true)
		p.cancel()
		if loading { // It serves nobody, and would not act on a signal before it has loaded.
			p.signal(syscall.SIGKILL)
		}
		p.signal(syscall.SIGTERM)
		kill := time.AfterFunc(stopTimeout, func() { p.signal(syscall.SIGKILL) })
		<-p.reaped
		kill.Stop()
	}
	m.edit(func(s *cluster.EtcdStatus) { s.Exit = nil })
}

// Route tells this child and later ones where moved members are.
func (m *Manager) Route(ctx context.Context, routes child.Routes) {
	m.mu.Lock()
	m.routes = routes
	p, running := m.current, m.status.State == cluster.EtcdRunning
	m.mu.Unlock()
	if running && !maps.Equal(p.routes, routes) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if _, err := call[child.None](ctx, m, child.PathRoutes, routes); err == nil {
			p.routes = routes
		}
	}
}

func (m *Manager) edit(change func(*cluster.EtcdStatus)) {
	m.mu.Lock()
	before := m.status
	change(&m.status)
	before.EtcdGauges = m.status.EtcdGauges
	changed := !reflect.DeepEqual(before, m.status)
	m.mu.Unlock()
	if changed {
		m.cfg.Changed()
	}
}

// supervise follows one child to its end.
func (m *Manager) supervise(ctx context.Context, p *process) {
	defer close(p.reaped)
	defer p.cancel()
	reports, ended := p.follow(m.relay)
	// Silence is counted in ticks, not by the clock, so that a pause of this
	// process or of the whole machine is not held against the child.
	const tick = 500 * time.Millisecond
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var silence, serving time.Duration
	var deadlock deadlockWatch
	stalled := false
	for {
		select {
		case report := <-reports:
			silence = 0
			stalled = report.Stalled
			status := *report.Status
			m.edit(func(s *cluster.EtcdStatus) {
				if status.Exit = s.Exit; serving >= stableAfter {
					status.Exit = nil
				}
				status.RefusesClients = s.RefusesClients
				*s = status
			})
		case <-ticker.C:
			if m.Status().Ready {
				serving += tick
			}
			silence += tick
			deadlock.look(tick, stalled, stalled && isBusy(p.pid()))
			switch {
			case silence >= m.cfg.HangTimeout:
				p.abandon("etcd answered nothing for " + m.cfg.HangTimeout.String() + " and was killed")
			case deadlock.overdue(m.cfg.HangTimeout, m.Status().Defragmenting):
				p.abandon("etcd made no progress for " + m.cfg.HangTimeout.String() +
					", although it was neither computing nor waiting for the disk, and was killed")
			case silence > 2*child.Beat:
				m.edit(func(s *cluster.EtcdStatus) { s.State, s.Quorum = cluster.EtcdSilent, false })
			}
		case end := <-ended:
			m.finish(ctx, p, end)
			return
		}
	}
}

package leader

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/peer"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// StoreEtcd is the child. After any error the outcome is unknown.
type StoreEtcd interface {
	Status() cluster.EtcdStatus
	View(ctx context.Context, about cluster.ID) (cluster.View, error)
	Change(context.Context, cluster.Change) error
	Compact(ctx context.Context, revision int64) error
	Defragment(context.Context) (cluster.EtcdGauges, error)
	SetAlarm(ctx context.Context, alarm cluster.Alarm, on bool) error
}

// Store looks after the database's space and etcd's alarms. Only the leader's
// acts, so that one member at a time is defragmented.
type Store struct {
	Self      func() wire.LocalNode
	Etcd      StoreEtcd
	Peers     *peer.Peers
	Retention time.Duration
	// ElectionPatience is how long a command waits for a leader that will take it on.
	ElectionPatience time.Duration
	Log              zerolog.Logger

	// turn is held from a survey to the end of its chore.
	turn    sync.Mutex
	failure atomic.Pointer[problem.Problem]
}

const (
	retryLimit = time.Minute
	// persistent is how often in a row a chore must fail to be reported. An election
	// or a snapshot is enough to fail it once.
	persistent = 3
)

// Run works until ctx ends.
func (s *Store) Run(ctx context.Context) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var past history
	var clusterID cluster.ID
	for chores := (health.Retry{}); ; {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		status, now := s.Etcd.Status(), time.Now()
		if status.Serving() {
			if status.ClusterID != clusterID {
				past, clusterID = history{retention: s.Retention}, status.ClusterID
			}
			past.note(now, status.Revision)
		}
		// The prober's figures say whether a survey is worth its while.
		cached := StoreObservation{Etcd: status, Gauges: s.Peers.PeerView().Gauges(status), Expired: past.expired(now)}
		if !status.Leading() || !status.Serving() || DecideStore(cached).Chore == Rest {
			chores = health.Retry{}
		} else {
			chores.Try(retryLimit, func() *problem.Problem { return s.work(ctx, cached.Expired) })
		}
		s.failure.Store(worthReporting(chores))
	}
}

func worthReporting(chores health.Retry) *problem.Problem {
	switch p := chores.Problem; {
	case p != nil && p.Reason == problem.DiskFull:
		return p.AsWarning()
	case chores.Failures >= persistent:
		p = p.AsWarning().Hintf("fix the cause; the leader keeps trying")
		p.Reason = problem.UpkeepFailed
		return p
	}
	return nil
}

// Problems returns why a chore that is due keeps failing.
func (s *Store) Problems() []problem.Problem {
	if p := s.failure.Load(); p != nil {
		return []problem.Problem{*p}
	}
	return nil
}

// BeforeRemoval keeps a CORRUPT alarm that blames the wrong member from outliving
// the right one. It makes the alarm nobody's, for the hashes to assign or to clear.
func (s *Store) BeforeRemoval(ctx context.Context) {
	status := s.Etcd.Status()
	if !status.Alarmed(cluster.AlarmCorrupt) || cluster.Compare(status.Members, s.Peers.PeerView().Gauges(status)).Alike ||
		s.Etcd.SetAlarm(ctx, cluster.Alarm{Kind: cluster.AlarmCorrupt}, true) != nil {
		return
	}
	for _, a := range status.Alarms {
		if a.Kind == cluster.AlarmCorrupt && a.Member != 0 {
			_ = s.Etcd.SetAlarm(ctx, a, false) // Left on, it is reported.
		}
	}
}

// work does chores until none is left or one fails.
func (s *Store) work(ctx context.Context, expired int64) *problem.Problem {
	s.turn.Lock()
	defer s.turn.Unlock()
	for range 4 * cluster.MaxLearners {
		o, err := s.observe(ctx)
		if err != nil || !o.Etcd.Leading() {
			return nil
		}
		o.Expired = expired
		d := DecideStore(o)
		switch d.Chore {
		case Rest:
			return nil
		case Compact:
			err = s.Etcd.Compact(ctx, expired)
			s.audit(d, s.Self().Name, "history", err).Int64("revision", expired).Msg("compacted the history")
		case Defragment:
			_, err = s.arrange(ctx, o, d, s.Self().Name)
		case RaiseAlarm, ClearAlarm:
			err = s.Etcd.SetAlarm(ctx, d.Alarm, d.Chore == RaiseAlarm)
			s.audit(d, s.Self().Name, string(d.Alarm.Kind), err).Stringer("member", d.Alarm.Member).Msg("changed an alarm")
		}
		if p, ok := errors.AsType[*problem.Problem](err); ok {
			return p
		} else if err != nil {
			return problem.New(problem.UpkeepFailed, "the leader's chore %s failed", d.Chore).Because(err.Error())
		}
	}
	return nil
}

// busyError says that a member is being defragmented, which passes by itself.
type busyError struct{ member string }

func (e busyError) Error() string { return e.member + " is being defragmented" }

// Unwrap gives the problem that is shown by a command that does not wait.
func (e busyError) Unwrap() error {
	return problem.New(problem.BadRequest, "%s", e.Error()).Hintf("try again when it is done")
}

// observe has every member prove that it serves, and give its figures. One that
// is being defragmented for an earlier leader puts off all chores.
func (s *Store) observe(ctx context.Context) (o StoreObservation, _ error) {
	view, err := s.Etcd.View(ctx, 0)
	if err != nil {
		return o, problem.New(problem.NoQuorum, "%s has no quorum", s.Self().Name).Because(err.Error()).
			Hintf("`supervisor status` says why")
	}
	view.Members = s.Peers.PeerView().Fill(view.Members, view.ClusterID, s.Self().Members)
	hellos := map[string]wire.Ping{}
	for _, m := range view.Members.Without(view.MemberID) {
		hellos[m.SupervisorURL] = wire.Ping{Confirm: true}
	}
	var near wire.PeerView
	for _, sighting := range s.Peers.PingAll(ctx, hellos) {
		if sighting.Answered() && sighting.Node.Etcd.Defragmenting {
			return o, busyError{sighting.Node.Name}
		} else if sighting.Confirmed {
			sighting.Node.Etcd.Quorum = true
			near.Probes = append(near.Probes, sighting)
		}
	}
	return StoreObservation{Etcd: view.EtcdStatus, Gauges: near.Gauges(view.EtcdStatus)}, nil
}

func (s *Store) audit(d StoreDecision, actor, target string, err error) *zerolog.Event {
	return logging.Audit(s.Log, string(d.Chore), actor, target, logging.OutcomeOf(err)).Str("why", d.Why).Err(err)
}

package upkeep

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/peer"
)

// Etcd is the child. After any error the outcome is unknown.
type Etcd interface {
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
	Self      func() cluster.Self
	Etcd      Etcd
	Peers     *peer.Watcher
	Retention time.Duration
	Log       zerolog.Logger

	// turn is held from a survey to the end of its chore.
	turn    sync.Mutex
	failure atomic.Pointer[cluster.Problem]
}

const (
	retryFirst = 2 * time.Second
	retryLimit = time.Minute
)

// Run works until ctx ends.
func (s *Store) Run(ctx context.Context) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var past history
	var clusterID cluster.ID
	var retryAt time.Time
	for pause := retryFirst; ; {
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
		cached := Observation{Etcd: status, Gauges: s.Peers.Neighbours().Gauges(status), Expired: past.expired(now)}
		switch {
		case !status.Leading() || !status.Serving() || Decide(cached).Chore == Rest:
			s.failure.Store(nil)
			pause = retryFirst
		case now.After(retryAt):
			p := s.work(ctx, cached.Expired)
			if s.failure.Store(p); p != nil {
				retryAt, pause = time.Now().Add(pause), min(2*pause, retryLimit)
			}
		}
	}
}

// Problems returns why a chore that is due keeps failing for lack of disk, which
// needs a person. Any other cause is reported as itself.
func (s *Store) Problems() []cluster.Problem {
	if p := s.failure.Load(); p != nil && p.Reason == cluster.DiskFull {
		return []cluster.Problem{*p.AsWarning()}
	}
	return nil
}

// BeforeRemoval keeps a CORRUPT alarm that blames the wrong member from outliving
// the right one. It makes the alarm nobody's, for the hashes to assign or to clear.
func (s *Store) BeforeRemoval(ctx context.Context) {
	status := s.Etcd.Status()
	if !status.Alarmed(cluster.AlarmCorrupt) || cluster.Compare(status.Members, s.Peers.Neighbours().Gauges(status)).Alike ||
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
func (s *Store) work(ctx context.Context, expired int64) *cluster.Problem {
	s.turn.Lock()
	defer s.turn.Unlock()
	for range 4 * cluster.MaxLearners {
		o, err := s.observe(ctx)
		if err != nil || !o.Etcd.Leading() {
			return nil
		}
		o.Expired = expired
		d := Decide(o)
		switch d.Chore {
		case Rest:
			return nil
		case Compact:
			err = s.Etcd.Compact(ctx, expired)
			s.audit(d, "history", err).Int64("revision", expired).Msg("compacted the history")
		case Defragment:
			_, err = s.arrange(ctx, o, d, s.Self().Name)
		case RaiseAlarm, ClearAlarm:
			err = s.Etcd.SetAlarm(ctx, d.Alarm, d.Chore == RaiseAlarm)
			s.audit(d, string(d.Alarm.Kind), err).Stringer("member", d.Alarm.Member).Msg("changed an alarm")
		}
		if err != nil {
			return cluster.AsProblem(err, cluster.EtcdFailed)
		}
	}
	return nil
}

// observe has every member prove that it serves, and give its figures. One that
// is being defragmented for an earlier leader puts off all chores.
func (s *Store) observe(ctx context.Context) (o Observation, _ error) {
	view, err := s.Etcd.View(ctx, 0)
	if err != nil {
		return o, cluster.Problemf(cluster.NoQuorum, "the leader has no quorum").Because(err.Error())
	}
	view.Members = view.Members.Filled(s.Peers.Neighbours(), view.ClusterID, s.Self().Members)
	hellos := map[string]cluster.Hello{}
	for _, m := range view.Members.Without(view.MemberID) {
		hellos[m.SupervisorURL] = cluster.Hello{Confirm: true}
	}
	var near cluster.Neighbours
	for _, sighting := range s.Peers.Survey(ctx, hellos) {
		if sighting.Answered() && sighting.Card.Etcd.Defragmenting {
			return o, cluster.Problemf(cluster.BadRequest, "%s is being defragmented", sighting.Card.Name).Hintf("try again when it is done")
		} else if sighting.Confirmed {
			sighting.Card.Etcd.Quorum = true
			near.Sightings = append(near.Sightings, sighting)
		}
	}
	return Observation{Etcd: view.EtcdStatus, Gauges: near.Gauges(view.EtcdStatus)}, nil
}

func (s *Store) audit(d Decision, target string, err error) *zerolog.Event {
	outcome := "done"
	if err != nil {
		outcome = "unknown"
	}
	return logging.Audit(s.Log, string(d.Chore), s.Self().Name, target, outcome).Str("why", d.Why).Err(err)
}

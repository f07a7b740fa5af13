package child

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

const (
	// sampleGap spaces the samples while entries are being applied, and busyGap
	// once those have long been only clients' writes.
	sampleGap, busyGap = 5 * time.Millisecond, 100 * time.Millisecond
	// sampleEvery catches what has no event. It must be well under the election
	// timeout, after which raft clears the flags that say who has answered.
	sampleEvery = 300 * time.Millisecond
	// readTimeout is how long a quorum may take before it counts as lost.
	readTimeout = 1500 * time.Millisecond
)

var errNoLeader = errors.New("etcdserver: no leader")

// watch keeps the reporter current. etcd has no event for a membership change,
// but every one is an applied entry.
func (m *member) watch(ctx context.Context) {
	recheck := make(chan struct{}, 1)
	go m.watchQuorum(ctx, recheck)
	go m.republish(ctx)
	answered := map[cluster.ID]time.Time{}
	ready := m.server.ReadyNotify()
	tick := time.NewTicker(sampleEvery)
	defer tick.Stop()
	var members cluster.Members
	for changedAt := time.Now(); ; {
		applied, leaderChanged := m.server.ApplyWait(m.server.AppliedIndex()+1), m.server.LeaderChangedNotify()
		m.router.apply()
		active, connected := m.contacts(answered)
		status := m.sample(func(s *cluster.EtcdStatus) { s.Active, s.Connected = active, connected })
		if !status.Serving() || !slices.Equal(members, status.Members) {
			members, changedAt = status.Members, time.Now()
		}
		if !status.Quorum && status.Leader != 0 {
			select {
			case recheck <- struct{}{}:
			default:
			}
		}
		gap := sampleGap
		if time.Since(changedAt) > time.Second {
			gap = busyGap
		}
		select {
		case <-time.After(gap):
		case <-leaderChanged:
		}
		select {
		case <-applied:
		case <-leaderChanged:
		case <-ready:
			ready = nil
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// watchQuorum makes a linearizable read each second. It costs no disk write.
func (m *member) watchQuorum(ctx context.Context, recheck <-chan struct{}) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		readCtx, cancel := context.WithTimeout(ctx, readTimeout)
		err := m.confirm(readCtx)
		if err == nil {
			m.unclog(readCtx)
		}
		cancel()
		m.noteRead(err)
		select {
		case <-recheck:
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

func (m *member) noteRead(err error) cluster.EtcdStatus {
	return m.sample(func(s *cluster.EtcdStatus) {
		if s.Quorum, s.QuorumError = err == nil, ""; err != nil {
			s.QuorumError = err.Error()
		}
	})
}

// confirm returns once a quorum has named its commit index and this member has
// applied that far. It works on learners and needs no credentials.
func (m *member) confirm(ctx context.Context) error {
	for !m.isReady() && m.server.Lead() != 0 && !m.knowsLeader() {
		if !sleep(ctx, sampleGap) {
			return ctx.Err()
		}
	}
	for {
		if m.server.Lead() == 0 {
			return errNoLeader
		}
		if err := m.server.LinearizableReadNotify(ctx); err == nil || !sleep(ctx, time.Millisecond) {
			return err
		}
	}
}

// sample reads etcd's state, lets also add to it, and reports the result.
// Samples take turns, so that an older one never overwrites a newer.
func (m *member) sample(also func(*cluster.EtcdStatus)) cluster.EtcdStatus {
	m.sampling.Lock()
	defer m.sampling.Unlock()
	select {
	case <-m.server.StoppingNotify(): // The backend is about to close.
		return cluster.EtcdStatus{}
	default:
	}
	listed := m.server.Cluster().Members()
	records := m.records(listed)
	members := RosterOf(listed, records)
	gauges, alarms := m.gauges(), m.alarms()
	term := m.raft.Status().GetTerm()
	return m.out.update(func(s *cluster.EtcdStatus) {
		if also != nil {
			also(s)
		}
		s.State, s.Ready, s.Leader = cluster.EtcdRunning, m.isReady(), cluster.ID(m.server.Lead())
		s.ClusterID, s.MemberID, s.Term = cluster.ID(m.server.Cluster().ID()), cluster.ID(m.server.MemberID()), term
		s.Members, s.Records, s.EtcdGauges, s.Alarms = members, records, gauges, alarms
		if s.Leader == 0 {
			s.Quorum, s.QuorumError = false, errNoLeader.Error()
		}
	})
}

func (m *member) isReady() bool {
	select {
	case <-m.server.ReadyNotify():
		return true
	default:
		return false
	}
}

// contacts says who has lately answered this leader, and who has a stream open.
func (m *member) contacts(answered map[cluster.ID]time.Time) (active, connected []cluster.ID) {
	now, progress := time.Now(), m.raft.Status().Progress
	for _, other := range m.server.Cluster().Members() {
		id := cluster.ID(other.ID)
		if m.transport.ActiveSince(other.ID).IsZero() {
			continue
		}
		connected = append(connected, id)
		if progress[uint64(id)].RecentActive {
			answered[id] = now
		}
		if now.Sub(answered[id]) < m.server.Cfg.ElectionTimeout() {
			active = append(active, id)
		}
	}
	return active, connected
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

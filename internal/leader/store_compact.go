package leader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const pollInterval = 50 * time.Millisecond

// CompactAll serves `compact`, on any member. It drops all history and frees the space.
// If it succeeds on a database that was full, etcd takes writes again.
func (s *Store) CompactAll(ctx context.Context, actor string, report func(api.Progress)) (api.Compacted, error) {
	o, err := s.observeAtRest(ctx, report)
	if err != nil {
		return api.Compacted{}, prefixed("nothing was compacted", err)
	}
	revision := o.Etcd.Revision
	report(api.Progress{Doing: fmt.Sprintf("dropping the history before revision %d", revision)})
	err = s.Etcd.Compact(ctx, revision)
	s.audit(StoreDecision{Chore: Compact, Why: "an operator asked"}, actor, "history", err).
		Int64("revision", revision).Msg("compacted the history")
	if err != nil {
		return api.Compacted{}, prefixed("the compaction is not confirmed, and may still take effect", err)
	}
	dropped := fmt.Sprintf("dropped the history before revision %d", revision)

	wasFull := o.Etcd.Alarmed(cluster.AlarmNoSpace)
	members := o.Etcd.Members.Voters()
	if wasFull {
		// Writes must not wait for a member that is down. The leader defragments it later.
		members = members.Where(o.serves)
	}
	result := api.Compacted{Revision: revision}
	result.Members, err = s.defragmentEach(ctx, members, o.Etcd.Leader, actor, report)
	// The leader may have made room and cleared the alarm meanwhile. From then on it
	// defragments nobody while a member is down, and the command has what it came for.
	overtaken := err != nil && wasFull && s.takesWrites(ctx)
	if err != nil && !overtaken {
		return result, prefixed(dropped+", but has not freed all of the space", err)
	}
	result.Changed = revision > o.Etcd.Compacted || freed(result.Members) > 0
	if overtaken {
		result.Message = dropped + "; the leader has made room, and etcd takes writes again"
		return result, nil
	}
	result.Message = dropped + ", which freed " + health.Size(freed(result.Members))
	if !wasFull {
		return result, nil
	}

	report(api.Progress{Doing: "waiting for etcd to take writes again"})
	if err := s.waitForRoom(ctx, result.Members, o.Etcd.Quota); err != nil {
		return result, prefixed(dropped+", but etcd still refuses writes", err)
	}
	result.Message += "; etcd takes writes again"
	return result, nil
}

// observeAtRest waits until no member is being defragmented. The leader defragments a
// full database by itself, so `compact` often comes in the middle of that.
func (s *Store) observeAtRest(ctx context.Context, report func(api.Progress)) (StoreObservation, error) {
	var announced busyError
	for {
		o, err := s.observe(ctx)
		if err != nil && s.Etcd.Status().Defragmenting {
			// This member answers no read meanwhile, which looks like a lost quorum.
			err = busyError{s.Self().Name}
		}
		busy, isBusy := errors.AsType[busyError](err)
		if !isBusy {
			return o, err
		}
		if busy != announced {
			report(api.Progress{Doing: "waiting while " + busy.Error()})
			announced = busy
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return o, err
		}
	}
}

// waitForRoom waits until the leader has cleared NOSPACE, unless the sizes say that it will not.
func (s *Store) waitForRoom(ctx context.Context, members []wire.Defragmented, quota int64) error {
	var largest int64
	for _, m := range members {
		largest = max(largest, m.After)
	}
	if (cluster.EtcdGauges{DBSize: largest, Quota: quota}).Fullness() >= roomAt {
		return problem.New(problem.QuotaExceeded, "the keys that exist take %s of the quota of %s", health.Size(largest), health.Size(quota)).
			Hintf("delete keys until they take under %.0f%% of it, and run this again; or %s", 100*roomAt, health.RaiseQuota(quota, largest))
	}
	ctx, cancel := context.WithTimeout(ctx, s.ElectionPatience)
	defer cancel()
	for ctx.Err() == nil {
		if s.takesWrites(ctx) {
			return nil
		}
		time.Sleep(pollInterval)
	}
	return problem.New(problem.QuotaExceeded, "the leader has not cleared the alarm").Hintf("`supervisor status` says why")
}

// takesWrites reports whether the cluster confirms that NOSPACE is off.
func (s *Store) takesWrites(ctx context.Context) bool {
	view, err := s.Etcd.View(ctx, 0)
	return err == nil && !view.Alarmed(cluster.AlarmNoSpace)
}

// prefixed returns the problem behind err, after words that say how far the command got.
func prefixed(words string, err error) *problem.Problem {
	p := *problem.Of(err, problem.EtcdFailed)
	p.Message = words + ": " + p.Message
	return &p
}

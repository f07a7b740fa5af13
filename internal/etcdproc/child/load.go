package child

import (
	"context"
	"errors"
	"net"
	"time"

	"go.etcd.io/etcd/server/v3/embed"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

const (
	// lockPatience outlasts the locks of the supervisor's own short reads, and those
	// of an earlier child that is still ending.
	lockPatience = 2 * time.Second
	lockPoll     = 50 * time.Millisecond
)

// load starts etcd on its files. After an error the process must exit.
func load(ctx context.Context, dir datadir.Dir, cfg *embed.Config) (*embed.Etcd, cluster.ExitKind, error) {
	// Locks come before the check of the log, which would misjudge one that a second
	// etcd is writing to.
	if lock := awaitFreeFiles(ctx, dir); lock != nil {
		return nil, cluster.ExitLocked, lock
	}
	testhook.DelayLoad()
	if err := etcdfile.CheckLog(dir); err != nil {
		return nil, cluster.ExitCrashed, err
	}
	removeLeftovers(dir, cfg.GetLogger())
	etcd, err := startUnlessLocked(dir, cfg)
	if err == nil {
		return etcd, "", nil
	}
	if _, locked := errors.AsType[*etcdfile.Lock](err); locked {
		return nil, cluster.ExitLocked, err
	}
	if _, network := errors.AsType[*net.OpError](err); network {
		return nil, cluster.ExitEnvironment, err
	}
	return nil, cluster.ExitCrashed, err
}

// awaitFreeFiles returns the lock that is still there after a short wait, or nil.
func awaitFreeFiles(ctx context.Context, dir datadir.Dir) *etcdfile.Lock {
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	for {
		lock := etcdfile.FindLock(dir)
		if lock == nil || !sleep(ctx, lockPoll) {
			return lock
		}
	}
}

// startUnlessLocked gives up if another program has taken the database since it was
// found free. etcd would wait for it without end and without a word.
func startUnlessLocked(dir datadir.Dir, cfg *embed.Config) (*embed.Etcd, error) {
	type result struct {
		etcd *embed.Etcd
		err  error
	}
	started := make(chan result, 1)
	go func() {
		etcd, err := embed.StartEtcd(cfg)
		started <- result{etcd, err}
	}()
	for {
		select {
		case r := <-started:
			return r.etcd, r.err
		case <-time.After(lockPatience):
		}
		if lock := etcdfile.FindRival(dir); lock != nil {
			return nil, lock
		}
	}
}

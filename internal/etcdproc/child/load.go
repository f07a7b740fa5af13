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
	if err != nil {
		return nil, kindOfFailedStart(err), err
	}
	return etcd, "", nil
}

func kindOfFailedStart(err error) cluster.ExitKind {
	if _, locked := errors.AsType[*etcdfile.Lock](err); locked {
		return cluster.ExitLocked
	}
	if _, network := errors.AsType[*net.OpError](err); network {
		return cluster.ExitEnvironment
	}
	return cluster.ExitCrashed
}

// awaitFreeFiles returns the lock that is still there after a short wait, or nil.
func awaitFreeFiles(ctx context.Context, dir datadir.Dir) *etcdfile.Lock {
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	for {
		lock := etcdfile.FindLock(dir)
		if lock == nil {
			return nil
		}
		if !sleep(ctx, lockPoll) {
			return lock
		}
	}
}

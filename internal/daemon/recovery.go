package daemon

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/recovery"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func (n *node) newRecovery() *recovery.Runner {
	return recovery.New(recovery.Config{
		Dir:            n.settings.DataDir,
		Servers:        n.settings.Servers,
		InitialServers: n.settings.InitialServers,
		FoundingWait:   n.settings.FoundingWait,
		Quota:          n.shared.QuotaBackendBytes,
		Offline:        n.offline,
		WouldMove:      func(ctx context.Context) bool { return n.settings.Elsewhere(ctx, n.network.NodeIP) },
		ListeningSince: func() time.Time { return n.listeningSince },

		JoinLoop: recoveryFlow{flow: n.flow, ended: n.flowEnded, dir: n.settings.DataDir, offline: n.offline},
		Etcd:     n.etcd,
		Disk:     n.disk,
		Peers:    n.peers,
		Keys:     n.keys,
		Log:      n.log,
	})
}

// recoveryFlow implements [recovery.JoinLoop] with the join loop's commands.
type recoveryFlow struct {
	flow *joinflow.Runner
	// ended closes when the loop has taken its last step.
	ended   <-chan struct{}
	dir     datadir.Dir
	offline bool
}

func (f recoveryFlow) Self() wire.LocalNode { return f.flow.Self() }

func (f recoveryFlow) HoldEtcd() (release func(), err error) {
	verdict, release := f.flow.Hold()
	if err := f.await(verdict); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (f recoveryFlow) Commit(built recovery.Built) error {
	next := joinflow.Recovery{
		Replacement: built.Replacement,
		PlannedIn:   built.PlannedIn,
		MemberID:    built.MemberID,
		Folder:      built.Folder,
		ChangesCAs:  built.ChangesCAs,
		Copy:        built.Copy,
	}
	if f.offline {
		next.Unlogged = joinflow.RecoveryAudit{Action: built.Kind.AuditAction(), Actor: built.Actor}
	}
	command := joinflow.Command{Intent: joinflow.IntentRecover, Actor: built.Actor, Recovery: next}
	verdict, withdraw := f.flow.Submit(command)
	defer withdraw()
	return f.await(verdict)
}

func (f recoveryFlow) MayHaveCommitted(folder string) bool {
	file, err := ReadStateFile(f.dir)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return file.Install == folder
}

// await returns only when the loop has answered or ended, so that the loop cannot act on
// the command afterwards.
func (f recoveryFlow) await(verdicts <-chan joinflow.Verdict) error {
	select {
	case verdict := <-verdicts:
		if verdict.Refusal != nil {
			return api.NewRefusal(verdict.Refusal)
		}
		return nil
	case <-f.ended:
		return problem.New(problem.EtcdFailed, "the supervisor is stopping").
			Hintf("after its restart, `supervisor status` shows the old cluster or the new")
	}
}

// auditOfflineRecovery logs the recovery that a command has noted in the state file, if any.
func auditOfflineRecovery(log zerolog.Logger, file joinflow.StateFile) {
	if file.Unlogged == (joinflow.RecoveryAudit{}) {
		return
	}
	for _, replacement := range file.History {
		if replacement.By == file.ClusterID {
			recovery.AuditOffline(log, file.Unlogged.Action, file.Unlogged.Actor, replacement)
		}
	}
}

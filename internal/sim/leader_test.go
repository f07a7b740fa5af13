package sim

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/leader"
)

// newLeader builds the runner that looks after the cluster while this process's etcd leads it.
func (p *process) newLeader() *leader.Runner {
	return leader.New(leader.Config{
		Policy: leader.Policy{EvictLearnerAfter: 2 * time.Second, EvictVoterAfter: 4 * time.Second},
		Self:   p.flow.Self,
		Etcd:   p,
		Peers:  p,
		Now:    func() time.Time { return p.w.now },
		Log:    zerolog.Nop(),
	})
}

// tickLeader runs the leader's loop once.
func (p *process) tickLeader(ctx context.Context) {
	p.leader.Tick(ctx)
}

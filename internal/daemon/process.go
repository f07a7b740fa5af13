package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// retryStartEvery is how often a process without a node tries to start one.
const retryStartEvery = 500 * time.Millisecond

// process is the daemon. It runs one node at a time, and a new one whenever the
// data directory or the address has changed.
type process struct {
	options
	service *service
	// previous is the node that ran last, if any has.
	previous *node
	// standby answers in the node's place while there is none.
	standby *standby
}

// Run runs the daemon until ctx ends.
func Run(ctx context.Context, s *config.Settings, version string, log zerolog.Logger) error {
	p := &process{
		options: options{settings: s, version: version, log: log, board: health.NewTracker(log, s.FoundingWait)},
		service: newService(log),
	}
	defer p.closeStandby()
	for ctx.Err() == nil {
		err := p.runNode(ctx)
		if err == nil {
			continue
		}
		if !p.outlasts(err) {
			return err
		}
		if err := p.standBy(ctx, whyNoNode(err)); err != nil {
			return err
		}
	}
	log.Info().Msg("supervisor stopped")
	return nil
}

// runNode runs a node until it stops. An error means that none could be started.
func (p *process) runNode(ctx context.Context) error {
	if trouble := p.lostDisk(); trouble != nil {
		return trouble
	}
	p.settings.RetryToken()
	n, err := open(ctx, p.options)
	if err != nil {
		return err
	}
	p.closeStandby()
	listeners, err := n.listen(ctx)
	if err != nil {
		n.lock.Abandon()
		return err
	}
	defer n.lock.Release()

	n.announce()
	p.service.started()
	n.run(ctx, listeners, p.service)

	p.previous = n
	if id := n.flow.Self().ClusterID; id != 0 {
		p.lostCluster = id
	}
	return nil
}

// lostDisk reports that the previous node's disk was unmounted, unless that has
// uncovered the data that belongs here.
//
// It has if the disk was mounted by mistake: the node then found no cluster on it, or
// joined its own cluster once more. Another cluster is from before the disk came, and
// the same member is an older copy, which must never run.
func (p *process) lostDisk() *problem.Problem {
	if p.previous == nil {
		return nil
	}
	trouble := p.settings.DataDir.Unmounted(p.previous.lock.Disk)
	if trouble == nil {
		return nil
	}
	uncovered, err := ReadStateFile(p.settings.DataDir)
	if err != nil || uncovered.ClusterID == 0 {
		return trouble
	}
	was := p.previous.flow.Self()
	if was.ClusterID == 0 || was.ClusterID == uncovered.ClusterID && was.MemberID != uncovered.MemberID {
		return nil
	}
	return trouble
}

// outlasts reports whether the process waits for a failure to pass. At the first
// start it waits only for a disk: anything else is better told to whoever has just
// started the service.
func (p *process) outlasts(err error) bool {
	trouble, explained := errors.AsType[*problem.Problem](err)
	return p.previous != nil || explained && trouble.Reason == problem.DataDirUnavailable
}

func whyNoNode(err error) *problem.Problem {
	if trouble, explained := errors.AsType[*problem.Problem](err); explained {
		return trouble
	}
	return problem.New(problem.DataDirUnavailable, "the node cannot start from what is in its data directory now").
		Because(err.Error()).
		Hintf("put its data back, or fix the cause; the node then carries on by itself")
}

// standBy reports a problem until it is time to try again.
func (p *process) standBy(ctx context.Context, trouble *problem.Problem) error {
	if p.standby == nil {
		standby, err := openStandby(ctx, p.options, p.previous)
		if err != nil {
			return err
		}
		p.standby = standby
		p.service.started()
	}
	facts := p.standby.report(trouble)
	p.service.update(statusLine(facts, health.Problems(facts)), true)
	select {
	case <-time.After(retryStartEvery):
	case <-ctx.Done():
	}
	return nil
}

func (p *process) closeStandby() {
	if p.standby != nil {
		p.standby.close()
		p.standby = nil
	}
}

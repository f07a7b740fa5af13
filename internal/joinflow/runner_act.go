package joinflow

import (
	"context"

	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// act does the I/O of a decision. The state that it works from is already saved.
func (r *Runner) act(ctx context.Context, d Decision) error {
	disk := r.cfg.Disk
	switch d.Act {
	case ActHandshake:
		r.last.handshakesAt = r.cfg.Now()
		r.last.handshakes = r.cfg.Peers.Handshake(ctx, d.URLs)
	case ActAsk:
		r.askLeader(ctx, d.Op)
	case ActCreateTrust:
		return disk.CreateTrust()
	case ActStoreTrust:
		defer r.cfg.Changed() // With the CAs, the node can begin to ping the members.
		return disk.StoreTrust(d.Trust)
	case ActPrepareLog:
		place := r.state.Stage.place()
		return disk.PrepareLog(place.ClusterID, place.MemberID)
	case ActFound, ActStart:
		return r.cfg.Etcd.Start(d.Act == ActFound)
	case ActStop:
		r.cfg.Etcd.Stop()
	case ActSetAside:
		return r.setAside(*r.state.SetAside)
	case ActPurge:
		return disk.Purge()
	case ActInstall:
		defer r.cfg.Changed() // The folder may have brought other CAs.
		return disk.Install(d.Folder)
	case ActMeasure:
		return r.measure(ctx)
	case ActNone, ActIdle, ActRetry:
		// Run does the waiting.
	}
	return nil
}

func (r *Runner) askLeader(ctx context.Context, op wire.Op) {
	request := wire.Request{Op: op, From: r.Self().NodeStatus, Former: formerID(r.state.Stage), Actor: r.state.Order.Actor}
	answer := r.cfg.Peers.Ask(ctx, request)
	r.last.answer = &answer
	if op == wire.OpLeave || op == wire.OpRetire {
		r.whyPending = answer.Problem
	}
}

func (r *Runner) setAside(aside SetAside) error {
	data, _ := r.cfg.Disk.Inspect() // This only decides whether there is anything to log.
	if err := r.cfg.Disk.SetAside(aside); err != nil {
		return err
	}
	if data.Present {
		r.audit("set-aside", "").Msg("moved etcd's data to set-aside/" + aside.Name)
	}
	return nil
}

func (r *Runner) measure(ctx context.Context) error {
	position, err := r.cfg.Disk.Measure(ctx)
	if err != nil {
		return unmeasuredWrites(r.state.Stage.place().History, err)
	}
	r.position = &position
	return nil
}

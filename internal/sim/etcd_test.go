package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// This file is the etcd child as the runners see it: joinflow.Etcd and leader.Etcd.

var (
	errTimeout = errors.New("etcdserver: request timed out")
	errNoSpace = errors.New("mvcc: database space exceeded")
)

// crashesBeforeCheck is after how many crashes in a row etcd's files are checked.
const crashesBeforeCheck = 3

func (p *process) Status() cluster.EtcdStatus {
	status := cluster.EtcdStatus{EtcdSummary: cluster.EtcdSummary{State: cluster.EtcdStopped}, Exit: p.exit}
	e := p.etcd
	if e == nil {
		return status
	}
	applied := e.data.state()
	status.State = cluster.EtcdRunning
	status.Ready = e.ready
	status.Quorum = e.follows != nil && e.upToDate
	status.ClusterID = e.data.group.id
	status.MemberID = e.data.memberID
	status.Term = e.data.group.term
	status.Members = applied.members
	status.Records = applied.visibleRecords(0)
	if e.follows != nil {
		status.Leader = e.follows.data.memberID
	}
	if e.follows == e {
		status.Active = p.w.followersOf(e)
	}
	return status
}

func (w *world) followersOf(leader *etcd) []cluster.ID {
	ids := make([]cluster.ID, 0, len(w.machines))
	for _, m := range w.machines {
		if e := m.etcd(); e != nil && e != leader && e.follows == leader {
			ids = append(ids, e.data.memberID)
		}
	}
	return ids
}

func (p *process) Start(found bool) error {
	return p.durably(false, func() {
		if found {
			p.found()
		}
		p.w.checkStart(p)
		if p.m.disk.data != nil {
			p.etcd = &etcd{p: p, data: p.m.disk.data}
		}
	})
}

// found creates a cluster of one.
func (p *process) found() {
	w := p.w
	w.checkFounding(p)
	g := w.newGroup()
	p.m.disk.data = w.newData(g, w.newID())
	if w.strikes(founderDiesBeforeCommit) {
		// Killed just after it created its WAL, etcd will never get ready on it.
		w.crash(p.m)
		return
	}
	p.bootstrap(p.m.disk.data)
}

func (p *process) Stop() {
	p.etcd = nil
	p.exit = nil
}

func (p *process) CheckPorts(context.Context) *problem.Problem { return nil }

// exited notes that etcd has ended by itself. It may be started again at once.
func (p *process) exited(kind cluster.ExitKind) {
	streak := 1
	if p.exit != nil && p.exit.Kind == kind {
		streak += p.exit.Streak
	}
	p.w.tell(p.m, "etcd exits: %s", kind)
	p.etcd = nil
	p.exit = &cluster.Exit{Kind: kind, Cause: string(kind), Streak: streak, RetryAt: p.w.now}
	if kind == cluster.ExitCrashed && streak >= crashesBeforeCheck {
		p.exit.Files = p.checkFiles()
	}
}

func (p *process) checkFiles() *cluster.Examination {
	if p.w.strikes(fileCheckIsKilled) {
		return &cluster.Examination{Verdict: cluster.FilesUnchecked, Detail: "the helper was killed"}
	}
	if p.m.disk.data.corrupt {
		return &cluster.Examination{Verdict: cluster.FilesDamaged, Detail: "a page is bad"}
	}
	return &cluster.Examination{Verdict: cluster.FilesSound}
}

// current makes a linearizable read. After it, this etcd has every committed entry.
func (p *process) current() (*raftGroup, error) {
	if !p.canRead() {
		return nil, errTimeout
	}
	p.etcd.catchUp()
	return p.etcd.data.group, nil
}

// canRead reports whether a linearizable read would end in time.
func (p *process) canRead() bool {
	e := p.etcd
	if !e.running() || e.follows == nil {
		return false
	}
	g := e.data.group
	if e.follows != g.leader || !p.w.hasQuorum(g) || !p.w.linked(e, g.leader) || !e.data.listed() {
		return false
	}
	tooFarBehind := e != g.leader && p.m.slow && e.data.index < g.lastIndex()
	return !tooFarBehind
}

func (p *process) View(_ context.Context, about cluster.ID) (cluster.View, error) {
	g, err := p.current()
	if err != nil {
		return cluster.View{}, err
	}
	view := cluster.View{EtcdStatus: p.Status(), Spent: slices.Contains(g.now().spent, about)}
	view.Records = g.now().visibleRecords(about)
	return view, nil
}

// callEtcd makes a call that changes the cluster. A crash hides the call's result.
func (p *process) callEtcd(call func() error) error {
	var result error
	crashed := p.durably(false, func() { result = call() })
	return cmp.Or(crashed, result)
}

func (p *process) Change(_ context.Context, change cluster.Change) error {
	return p.callEtcd(func() error { return p.propose(change) })
}

func (p *process) propose(change cluster.Change) error {
	w := p.w
	g, err := p.current()
	if err != nil {
		return err
	}
	// The child proposes a change only on the view from which it was decided.
	if g.leader != p.etcd || g.term != change.Term || !g.now().members.SameInRaft(change.Basis) {
		return errTimeout
	}
	// etcd drops a change silently while another is in flight.
	if g.pending != nil {
		return errTimeout
	}
	w.checkChange(g, change)
	if change.Kind == cluster.ChangeHandOver {
		return w.handOver(g, change.Member)
	}
	if w.strikes(changeStaysInFlight) {
		g.pending = &change
		return errTimeout
	}
	err = w.apply(g, change)
	if err == nil {
		w.noteRemoval(change)
	}
	if w.strikes(changeLosesReply) {
		return errTimeout
	}
	return err
}

func (p *process) Record(_ context.Context, record cluster.MemberRecord) error {
	return p.callEtcd(func() error { return p.replaceRecord(record.MemberID, &record) })
}

func (p *process) Forget(_ context.Context, id cluster.ID) error {
	return p.callEtcd(func() error { return p.replaceRecord(id, nil) })
}

// replaceRecord writes a member's record or, given nil, deletes it. A full database
// still accepts a deletion.
func (p *process) replaceRecord(id cluster.ID, record *cluster.MemberRecord) error {
	g, err := p.current()
	if err != nil {
		return err
	}
	// A change in flight is earlier in the log, and may cost this member its quorum.
	p.w.commitPending(g)
	if _, err := p.current(); err != nil {
		return err
	}
	if g.noSpace && record != nil {
		return errNoSpace
	}
	records := slices.DeleteFunc(slices.Clone(g.now().records), func(old cluster.MemberRecord) bool {
		return old.MemberID == id
	})
	if record != nil {
		records = append(records, *record)
	}
	p.w.commit(g, withRecords(*g.now(), records))
	p.etcd.catchUp()
	return nil
}

package leader

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// DefragmentAll serves `defrag`, on any member: it asks the leader for one member
// at a time, and for the leader itself last.
func (s *Store) DefragmentAll(ctx context.Context, actor string, report func(api.Progress)) (result api.DefragmentedAll, _ error) {
	view, err := s.Etcd.View(ctx, 0)
	if err != nil {
		return result, problem.New(problem.NoQuorum, "cannot defragment: this node has no quorum").Because(err.Error()).Hintf("`supervisor status` says why")
	}
	result.Members, err = s.defragmentEach(ctx, view.Members.Voters(), view.Leader, actor, report)
	if err != nil {
		return result, err
	}
	result.Changed = true
	result.Message = "defragmented every voter, which freed " + health.Size(freed(result.Members))
	return result, nil
}

func (s *Store) defragmentEach(
	ctx context.Context, members cluster.Members, leader cluster.ID, actor string, report func(api.Progress),
) ([]wire.Defragmented, error) {
	inOrder := members.Without(leader)
	if last, listed := members.Find(leader); listed {
		inOrder = append(inOrder, last)
	}
	var all []wire.Defragmented
	for i, m := range inOrder {
		report(api.Progress{Doing: fmt.Sprintf("defragmenting %s (%d of %d)", m.Name, i+1, len(inOrder))})
		done, err := s.ask(ctx, wire.DefragmentRequest{Member: m.ID, Actor: actor + " on " + s.Self().Name})
		if err != nil {
			return all, err
		}
		all = append(all, done)
	}
	return all, nil
}

func freed(members []wire.Defragmented) (bytes int64) {
	for _, m := range members {
		bytes += m.Before - m.After
	}
	return bytes
}

// ask has the leader arrange one defragmentation. It counts only its pauses against
// its patience, since a call may have to wait for the leader's own long chore.
func (s *Store) ask(ctx context.Context, req wire.DefragmentRequest) (wire.Defragmented, error) {
	const pause = 20 * time.Millisecond
	for waited := time.Duration(0); waited < s.ElectionPatience && ctx.Err() == nil; waited += pause {
		done, err := s.askLeader(ctx, req)
		if err != nil || !done.AskAgain {
			return done, err
		}
		time.Sleep(pause)
	}
	return wire.Defragmented{}, problem.New(problem.NoQuorum, "cannot defragment: no leader took it on").
		Hintf("`supervisor status` says why")
}

func (s *Store) askLeader(ctx context.Context, req wire.DefragmentRequest) (wire.Defragmented, error) {
	status := s.Etcd.Status()
	if status.Leading() {
		return s.Serve(ctx, req)
	}
	leader, known := s.Self().Members.Find(status.Leader)
	if !known {
		return wire.Defragmented{AskAgain: true}, nil
	}
	return s.Peers.Defragment(ctx, leader.SupervisorURL, req)
}

// Serve answers another supervisor: as the leader, or as the member that the
// leader has ordered.
func (s *Store) Serve(ctx context.Context, req wire.DefragmentRequest) (wire.Defragmented, error) {
	if req.Ordered {
		return s.obey(ctx, req)
	}
	s.turn.Lock()
	defer s.turn.Unlock()
	o, err := s.observe(ctx)
	if err != nil || !o.Etcd.Leading() {
		return wire.Defragmented{AskAgain: err == nil}, err
	}
	if down := o.unhealthy(); len(down) > 0 && !o.Etcd.Alarmed(cluster.AlarmNoSpace) {
		return wire.Defragmented{}, problem.New(problem.MemberUnreachable, "cannot defragment while %s does not serve", down[0].Name).
			Hintf("a member serves nobody while it is defragmented, so all others must; bring %s back or remove it", down[0].Name)
	}
	i := slices.IndexFunc(o.Etcd.Members, func(m cluster.Member) bool { return m.ID == req.Member })
	if i < 0 {
		return wire.Defragmented{}, problem.New(problem.NotFound, "member %s has been removed meanwhile", req.Member)
	}
	return s.arrange(ctx, o, StoreDecision{Chore: Defragment, Member: o.Etcd.Members[i], Why: "an operator asked"}, req.Actor)
}

// arrange has one member defragmented. A leader hands over instead, and leaves
// the job to its heir.
func (s *Store) arrange(ctx context.Context, o StoreObservation, d StoreDecision, actor string) (done wire.Defragmented, err error) {
	order := wire.DefragmentRequest{Member: d.Member.ID, Ordered: true}
	heir, replaceable := o.heir()
	switch {
	case d.Member.ID != o.Etcd.MemberID:
		done, err = s.Peers.Defragment(ctx, d.Member.SupervisorURL, order)
	case replaceable:
		err = s.Etcd.Change(ctx, cluster.Change{Kind: cluster.ChangeHandOver, Member: heir, Term: o.Etcd.Term, Basis: o.Etcd.Members})
		s.audit(StoreDecision{Chore: "member-hand-over", Why: "the leader is to be defragmented"}, actor, heir.Name, err).Msg("handed over leadership")
		return wire.Defragmented{AskAgain: true}, err
	default:
		done, err = s.obey(ctx, order)
	}
	if err != nil {
		s.audit(d, actor, d.Member.Name, err).Msg("a defragmentation was not confirmed")
		p := *problem.Of(err, problem.EtcdFailed)
		p.Message, p.Member = "cannot defragment "+d.Member.Name+": "+p.Message, d.Member.Name
		return done, &p
	}
	s.audit(d, actor, d.Member.Name, nil).Int64("bytes-before", done.Before).Int64("bytes-after", done.After).Msg("defragmented a member")
	return done, nil
}

func (s *Store) obey(ctx context.Context, req wire.DefragmentRequest) (wire.Defragmented, error) {
	self, before := s.Self(), s.Etcd.Status().DBSize
	if self.MemberID != req.Member {
		return wire.Defragmented{}, problem.New(problem.MemberUnreachable, "another node answers at its address")
	}
	after, err := s.Etcd.Defragment(ctx)
	return wire.Defragmented{Name: self.Name, Before: before, After: after.DBSize}, err
}

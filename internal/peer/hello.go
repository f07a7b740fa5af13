package peer

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// lastChance is how long a survey waits for a node that the prober has found
// silent, so that a dead member does not slow every change.
const lastChance = 100 * time.Millisecond

// ping calls one supervisor.
func (w *Monitor) ping(ctx context.Context, url string, h wire.Ping) wire.ProbeResult {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	self := w.cfg.Self()
	h.From, h.Gauges, h.History = self.NodeStatus, w.cfg.Etcd.Status().EtcdGauges, self.History
	s := wire.ProbeResult{URL: url, At: clock.Now()}
	reply, err := post[wire.PingReply](ctx, w.members, url+PathPing, h)
	if err != nil {
		s.Fault = explain(err)
		return s
	}
	s.Peer = reply.Node.WithHistory(reply.History)
	if s.Fault = w.cfg.Self().Stranger(s.Peer); s.Fault == nil {
		s.PingReply, s.Skew = reply, skew(reply.Time, s.At, clock.Now())
	}
	return s
}

// AnswerPing answers a hello from another supervisor.
func (w *Monitor) AnswerPing(ctx context.Context, h wire.Ping) wire.PingReply {
	var reply wire.PingReply
	w.heard(h.From, h.Gauges)
	w.heardKin(h.From.WithHistory(h.History))
	if h.Pause && h.From.ClusterID == w.cfg.Self().ClusterID {
		w.cfg.Etcd.Pause(ctx)
	}
	var calls sync.WaitGroup
	dials := make([]wire.Dial, min(len(h.Dial), maxTargets))
	for i := range dials {
		calls.Go(func() { dials[i] = w.dialPeer(ctx, h.Dial[i]) })
	}
	if reply.Gauges = w.cfg.Etcd.Status().EtcdGauges; h.Confirm && w.cfg.Self().Phase.IsMember() {
		if view, err := w.cfg.Etcd.View(ctx, 0); err == nil {
			reply.Confirmed, reply.Gauges = view.Ready, view.EtcdGauges
		}
	}
	calls.Wait()
	if len(dials) > 0 {
		reply.Dialled = map[string]wire.Dial{}
		for i, dial := range dials {
			reply.Dialled[h.Dial[i]] = dial
		}
	}
	self, now := w.cfg.Self(), clock.Now()
	reply.Node, reply.History, reply.Time = self.NodeStatus, self.History, now
	// Only a node that must find the others needs this. Beside a quorum that is
	// one that has moved, or a voter that is cut off.
	if !h.From.Etcd.Quorum && (!self.Etcd.Quorum || h.From.AddressChanged || h.From.Phase == cluster.PhaseVoter) {
		near := w.PeerView()
		reply.Members, reply.Seen = self.Members, near.Callers
		for _, s := range near.Probes {
			if s.Answered() {
				reply.Seen = append(reply.Seen, wire.LastSeen{Node: s.Node, Age: now.Sub(s.At)})
			}
		}
	}
	return reply
}

// PingAll sends each hello to its URL now. This node answers its own.
func (w *Monitor) PingAll(ctx context.Context, hellos map[string]wire.Ping) map[string]wire.ProbeResult {
	self, near := w.cfg.Self(), w.PeerView()
	results := make(chan wire.ProbeResult, len(hellos))
	for url, h := range hellos {
		go func() {
			if url == self.SupervisorURL {
				h.From = self.NodeStatus
				results <- wire.ProbeResult{URL: url, At: clock.Now(), PingReply: w.AnswerPing(ctx, h)}
				return
			}
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			calling := slices.ContainsFunc(near.Callers, func(c wire.LastSeen) bool { return c.Node.SupervisorURL == url })
			if last, _ := near.At(url); last.Fault != nil && !calling {
				defer time.AfterFunc(lastChance, cancel).Stop()
				if s := w.ping(ctx, url, h); s.Answered() || ctx.Err() == nil {
					last = s
				}
				results <- last
				return
			}
			results <- w.ping(ctx, url, h)
		}()
	}
	sightings := make(map[string]wire.ProbeResult, len(hellos))
	for range hellos {
		s := <-results
		sightings[s.URL] = s
	}
	return sightings
}

// Look calls the members' supervisors and peer ports now, whatever is known of them.
func (w *Monitor) Look(ctx context.Context, members cluster.Members) []wire.ProbeResult {
	sightings := make([]wire.ProbeResult, len(members))
	dials := make([]wire.Dial, len(members))
	var calls sync.WaitGroup
	for i, m := range members {
		calls.Go(func() { sightings[i] = w.ping(ctx, m.SupervisorURL, wire.Ping{}) })
		calls.Go(func() { dials[i] = w.dialPeer(ctx, m.PeerURL) })
	}
	calls.Wait()
	for i, s := range sightings {
		// A member that has moved is not at its listed peer URL.
		if !s.Answered() || s.Node.PeerURL == members[i].PeerURL {
			sightings[i].PeerFault = dials[i].Fault()
		}
	}
	return sightings
}

// Send passes a request to another supervisor.
func (w *Monitor) Send(ctx context.Context, url string, req wire.Request) wire.Answer {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	answer, err := post[wire.Answer](ctx, w.members, url+PathMembership, req)
	if err != nil {
		fault := explain(err)
		return wire.Unknown(problem.New(problem.ServerUnreachable, "no answer from %s: %s", url, fault.Message).Because(fault.Cause))
	}
	return answer.Understood()
}

// PauseVoters has the other voters hold their clients' requests, which a change of
// leader would drop. A member that is slow to answer is not waited for.
func (w *Monitor) PauseVoters(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 150*time.Millisecond)
	defer cancel()
	self, active := w.cfg.Self(), w.cfg.Etcd.Status().Connected
	var calls sync.WaitGroup
	for _, m := range self.Members.Voters().Without(self.MemberID) {
		if slices.Contains(active, m.ID) {
			calls.Go(func() { w.ping(ctx, m.SupervisorURL, wire.Ping{Pause: true}) })
		}
	}
	calls.Wait()
}

// Defragment passes a request to another supervisor, and waits for the work.
func (w *Monitor) Defragment(ctx context.Context, url string, req wire.DefragmentRequest) (wire.Defragmented, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.ChoreTimeout)
	defer cancel()
	return post[wire.Defragmented](ctx, w.members, url+PathDefragment, req)
}

// instanceHeader is how a joiner identifies itself on its peer port.
const instanceHeader = "X-Supervisor-Instance"

// dialPeer tries a peer port as etcd would. Both etcd and a doorbell answer.
func (w *Monitor) dialPeer(ctx context.Context, peerURL string) wire.Dial {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	config, err := w.cfg.Keys.PeerConfig()
	if err != nil {
		return wire.Dial{Problem: explain(err).Problem()}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, peerURL+"/raft/probing", http.NoBody)
	if err != nil {
		return wire.Dial{Problem: explain(err).Problem()}
	}
	resp, err := newClient(config, nil).Do(req)
	if err != nil {
		return wire.Dial{Problem: explain(err).Problem()}
	}
	_ = resp.Body.Close()
	return wire.Dial{Instance: cluster.Instance(resp.Header.Get(instanceHeader))}
}

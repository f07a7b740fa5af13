package peer

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

// lastChance is how long a survey waits for a node that the prober has found
// silent, so that a dead member does not slow every change.
const lastChance = 100 * time.Millisecond

// hello calls one supervisor.
func (w *Watcher) hello(ctx context.Context, url string, h cluster.Hello) cluster.Sighting {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	self := w.cfg.Self()
	h.From = self.Card
	s := cluster.Sighting{URL: url, At: testhook.Now()}
	reply, err := post[cluster.HelloReply](ctx, w.members, url+PathHello, h)
	switch {
	case err != nil:
		s.Fault = explain(err)
	case self.ClusterID != 0 && reply.Card.ClusterID != 0 && reply.Card.ClusterID != self.ClusterID:
		s.Fault = cluster.Problemf(cluster.ClusterMismatch, "it belongs to another cluster").Because("its cluster ID is " + reply.Card.ClusterID.String())
	default:
		s.HelloReply, s.Skew = reply, skew(reply.Time, s.At, testhook.Now())
	}
	return s
}

// Reply answers a hello from another supervisor.
func (w *Watcher) Reply(ctx context.Context, h cluster.Hello) cluster.HelloReply {
	var reply cluster.HelloReply
	w.heard(h.From)
	var calls sync.WaitGroup
	dials := make([]cluster.Dial, min(len(h.Dial), maxTargets))
	for i := range dials {
		calls.Go(func() { dials[i] = w.dialPeer(ctx, h.Dial[i]) })
	}
	if h.Confirm && w.cfg.Self().Phase.IsMember() {
		view, err := w.cfg.Etcd.View(ctx, 0)
		reply.Confirmed = err == nil && view.Ready
	}
	calls.Wait()
	if len(dials) > 0 {
		reply.Dialled = map[string]cluster.Dial{}
		for i, dial := range dials {
			reply.Dialled[h.Dial[i]] = dial
		}
	}
	self, now := w.cfg.Self(), testhook.Now()
	reply.Card, reply.Gauges, reply.Time = self.Card, w.cfg.Etcd.Status().EtcdGauges, now
	// A member in good standing has all this from etcd.
	if !h.From.Etcd.Quorum {
		near := w.Neighbours()
		reply.Members, reply.Heard = self.Members, near.Callers
		for _, s := range near.Sightings {
			if s.Answered() {
				reply.Heard = append(reply.Heard, cluster.Heard{Card: s.Card, Age: now.Sub(s.At)})
			}
		}
	}
	return reply
}

// Survey sends each hello to its URL now. This node answers its own.
func (w *Watcher) Survey(ctx context.Context, hellos map[string]cluster.Hello) map[string]cluster.Sighting {
	self, near := w.cfg.Self(), w.Neighbours()
	results := make(chan cluster.Sighting, len(hellos))
	for url, h := range hellos {
		go func() {
			if url == self.SupervisorURL {
				h.From = self.Card
				results <- cluster.Sighting{URL: url, At: testhook.Now(), HelloReply: w.Reply(ctx, h)}
				return
			}
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			calling := slices.ContainsFunc(near.Callers, func(c cluster.Heard) bool { return c.Card.SupervisorURL == url })
			if last, _ := near.At(url); last.Fault != nil && !calling {
				defer time.AfterFunc(lastChance, cancel).Stop()
				if s := w.hello(ctx, url, h); s.Answered() || ctx.Err() == nil {
					last = s
				}
				results <- last
				return
			}
			results <- w.hello(ctx, url, h)
		}()
	}
	sightings := make(map[string]cluster.Sighting, len(hellos))
	for range hellos {
		s := <-results
		sightings[s.URL] = s
	}
	return sightings
}

// Send passes a request to another supervisor.
func (w *Watcher) Send(ctx context.Context, url string, req cluster.Request) cluster.Answer {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	answer, err := post[cluster.Answer](ctx, w.members, url+PathMembership, req)
	if err != nil {
		fault := explain(err)
		return cluster.Unknown(cluster.Problemf(cluster.ServerUnreachable, "no answer from %s: %s", url, fault.Message).Because(fault.Cause))
	}
	return answer
}

// instanceHeader is how a joiner identifies itself on its peer port.
const instanceHeader = "X-Supervisor-Instance"

// dialPeer tries a peer port as etcd would. Both etcd and a doorbell answer.
func (w *Watcher) dialPeer(ctx context.Context, peerURL string) cluster.Dial {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	config, err := w.cfg.Keys.PeerConfig()
	if err != nil {
		return cluster.Dial{Fault: explain(err)}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, peerURL+"/raft/probing", http.NoBody)
	if err != nil {
		return cluster.Dial{Fault: explain(err)}
	}
	resp, err := newClient(config, nil).Do(req)
	if err != nil {
		return cluster.Dial{Fault: explain(err)}
	}
	_ = resp.Body.Close()
	return cluster.Dial{Instance: cluster.Instance(resp.Header.Get(instanceHeader))}
}

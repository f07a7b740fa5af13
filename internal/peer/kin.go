package peer

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// survivorTimeout leaves a node the time to read its whole log.
const survivorTimeout = time.Minute

type kinCaller struct {
	wire.PeerHistory
	at time.Time
}

func sameKin(a, b wire.PeerHistory) bool {
	return a.ClusterID == b.ClusterID && a.Serving == b.Serving && a.History.Head() == b.History.Head()
}

// heardKin notes a caller that knows of a recovery.
func (w *Monitor) heardKin(k wire.PeerHistory) {
	if len(k.History) == 0 {
		return
	}
	w.mu.Lock()
	now := clock.Now()
	maps.DeleteFunc(w.kin, func(_ string, c kinCaller) bool { return now.Sub(c.at) >= inTouchFor })
	old, known := w.kin[k.URL]
	room := known || len(w.kin) < maxTargets
	if room {
		w.kin[k.URL] = kinCaller{k, now}
	}
	w.mu.Unlock()
	if room && !sameKin(old.PeerHistory, k) {
		w.cfg.Changed()
	}
}

// heardSealed reports whether a claim proves that this node's cluster was
// replaced by one with other CAs, and if so notes that.
func (w *Monitor) heardSealed(notice wire.Notice) bool {
	chain, authority := notice.Signed.From(w.cfg.Self().ClusterID), w.cfg.Keys.Authority()
	if len(chain) == 0 || authority == nil || !authority.HasValidMAC(chain[0]) {
		return false
	}
	w.heardKin(wire.PeerHistory{URL: notice.From, ClusterID: chain[0].By, History: chain[:1].Signed(), Serving: true})
	return true
}

// allKin is called with the lock held.
func (w *Monitor) allKin(sightings []wire.ProbeResult, now time.Time) (kin []wire.PeerHistory) {
	for _, s := range sightings {
		if len(s.Peer.History) > 0 {
			kin = append(kin, s.Peer)
		}
	}
	for _, url := range slices.Sorted(maps.Keys(w.kin)) {
		if c := w.kin[url]; now.Sub(c.at) < inTouchFor {
			kin = append(kin, c.PeerHistory)
		}
	}
	return kin
}

// RecoveryStatuses asks each URL what it has and what it belongs to. It says nothing of
// this node, so that asking changes nothing there.
func (w *Monitor) RecoveryStatuses(ctx context.Context, urls []string) []wire.RecoveryStatus {
	survivors := make([]wire.RecoveryStatus, len(urls))
	var calls sync.WaitGroup
	for i, url := range urls {
		calls.Go(func() {
			survivors[i] = w.recoveryStatus(ctx, url)
			survivors[i].URL = url
		})
	}
	calls.Wait()
	return survivors
}

func (w *Monitor) recoveryStatus(ctx context.Context, url string) wire.RecoveryStatus {
	ctx, cancel := context.WithTimeout(ctx, survivorTimeout)
	defer cancel()
	// A kept connection to a frozen node would take the whole timeout.
	s, err := post[wire.RecoveryStatus](ctx, newClient(w.cfg.Keys.MemberConfig(), nil), url+PathRecoveryStatus, struct{}{})
	if err == nil {
		return s
	}
	// Without a common CA, the token still gets an introduction.
	fault := explain(err)
	if w.cfg.Keys.Token().IsSet() && (w.cfg.Keys.Authority() == nil || fault.Kind == wire.OtherCluster) {
		ctx, cancel := context.WithTimeout(ctx, pingTimeout)
		defer cancel()
		g := w.handshake(ctx, url)
		switch {
		case g.Self:
			return wire.RecoveryStatus{Self: true}
		case g.Fault == nil:
			return wire.RecoveryStatus{Node: g.Node, History: g.History}
		case fault.Kind != wire.OtherCluster:
			fault = g.Fault
		}
	}
	return wire.RecoveryStatus{Fault: fault}
}

// OnPeerPort returns the members at whose peer port an etcd with this cluster's CA
// answers now.
func (w *Monitor) OnPeerPort(ctx context.Context, members cluster.Members) (alive []cluster.ID) {
	dials := make([]wire.Dial, len(members))
	var calls sync.WaitGroup
	for i, m := range members {
		calls.Go(func() { dials[i] = w.dialPeer(ctx, m.PeerURL) })
	}
	calls.Wait()
	for i, dial := range dials {
		// With an instance, it is a joiner that answers in etcd's place.
		if dial.Fault() == nil && dial.Instance == "" {
			alive = append(alive, members[i].ID)
		}
	}
	return alive
}

// SignsOfLife returns the URLs of nodes that run a cluster, as far as a node without
// one can tell when their supervisors do not answer: those that claim its address,
// and those whose etcd has a certificate from peerCA, if that is known.
func (w *Monitor) SignsOfLife(ctx context.Context, survivors []wire.RecoveryStatus, peerCA *tlsutil.CA) (urls []string) {
	self := w.cfg.Self()
	alive := make([]bool, len(survivors))
	var calls sync.WaitGroup
	for i, s := range survivors {
		if s.Fault != nil && peerCA != nil {
			calls.Go(func() { alive[i] = showsCertificate(ctx, likelyPeerAddress(self.Endpoints, s.URL), peerCA) })
		}
	}
	calls.Wait()
	for i, s := range survivors {
		if alive[i] {
			urls = append(urls, s.URL)
		}
	}
	for _, claim := range w.PeerView().RecentClaims {
		urls = append(urls, claim.From)
	}
	slices.Sort(urls)
	return slices.Compact(urls)
}

// likelyPeerAddress takes another node's ports to lie as far apart as this node's.
func likelyPeerAddress(own cluster.Endpoints, supervisorURL string) string {
	split := func(url string) (host string, port int) {
		host, text, _ := net.SplitHostPort(cluster.HostPort(url))
		port, _ = strconv.Atoi(text)
		return host, port
	}
	_, ownPort := split(own.SupervisorURL)
	_, ownPeerPort := split(own.PeerURL)
	host, port := split(supervisorURL)
	return net.JoinHostPort(host, strconv.Itoa(port+ownPeerPort-ownPort))
}

// showsCertificate needs no certificate itself: with TLS 1.3 a client has finished
// its handshake before the server can refuse it.
func showsCertificate(ctx context.Context, address string, ca *tlsutil.CA) bool {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	dialer := tls.Dialer{Config: ca.Recognising()}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

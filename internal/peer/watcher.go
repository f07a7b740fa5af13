package peer

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const (
	// inTouchFor is how long a call or a claim counts as current.
	inTouchFor = 2500 * time.Millisecond
	// maxTargets and maxClaims bound what strangers can make a node remember.
	maxTargets = 64
	maxClaims  = 16
)

// Etcd is what the Watcher needs of the child.
type Etcd interface {
	Status() cluster.EtcdStatus
	View(ctx context.Context, about cluster.ID) (cluster.View, error)
	Pause(context.Context)
}

// Config is what a Watcher needs.
type Config struct {
	Self func() wire.LocalNode
	Etcd Etcd
	Keys *tlsutil.Keyring
	// Servers and InitialServers are the join settings.
	Servers, InitialServers []string
	// Unidentified gives the field of that name in Neighbours.
	Unidentified func() time.Duration
	// Changed is called whenever Neighbours would differ in substance.
	Changed func()
	// NextEvent returns a channel that closes at the next change of anything.
	NextEvent func() <-chan struct{}
}

// Monitor keeps in touch with the other supervisors, and answers their hellos.
type Monitor struct {
	cfg                Config
	members, strangers *http.Client
	wake               chan struct{}

	mu      sync.Mutex
	probes  map[string]*probe
	callers map[cluster.Instance]caller
	claims  map[wire.Claim]time.Time
	kin     map[string]kinCaller
	// planned is the identity for which probes was last brought up to date.
	planned wire.NodeStatus
}

type caller struct {
	card wire.NodeStatus
	at   time.Time
}

// New returns a Watcher that is not probing yet.
func New(cfg Config) *Monitor {
	w := &Monitor{
		cfg: cfg, wake: make(chan struct{}, 1), strangers: newClient(tlsutil.ClaimConfig(), nil),
		probes: map[string]*probe{}, callers: map[cluster.Instance]caller{}, claims: map[wire.Claim]time.Time{},
		kin: map[string]kinCaller{},
	}
	w.members = newClient(cfg.Keys.MemberConfig(), w.hungUp)
	return w
}

// PeerView returns what is known now.
func (w *Monitor) PeerView() wire.PeerView {
	self := w.cfg.Self()
	// A caller counts as unidentified until its claim is stored. Reading that before
	// the claims means that it cannot be missing from both.
	var unidentified time.Duration
	if self.ClusterID == 0 {
		unidentified = w.cfg.Unidentified()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	now := clock.Now()
	near := wire.PeerView{AllTried: w.planned.Instance != "" && w.planned.ClusterID == self.ClusterID}
	near.Unidentified = unidentified
	for _, url := range slices.Sorted(maps.Keys(w.probes)) {
		if p := w.probes[url]; !p.last.At.IsZero() {
			near.Probes = append(near.Probes, p.sighting())
		} else {
			near.AllTried = false
		}
	}
	near.Histories = w.allKin(near.Probes, now)
	// A member with quorum settles every question, so dead ones are not waited for.
	near.HeardEnough = near.AllTried || near.QuorumSeen(self.ClusterID)
	for _, instance := range slices.Sorted(maps.Keys(w.callers)) {
		if c := w.callers[instance]; now.Sub(c.at) < inTouchFor {
			near.Callers = append(near.Callers, wire.LastSeen{Node: c.card, Age: now.Sub(c.at)})
		}
	}
	near.Claims = slices.SortedFunc(maps.Keys(w.claims), func(a, b wire.Claim) int {
		return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.ClusterID, b.ClusterID))
	})
	for _, claim := range near.Claims {
		if now.Sub(w.claims[claim]) < inTouchFor {
			near.RecentClaims = append(near.RecentClaims, claim)
		}
	}
	return near
}

// AnswerClaim notes that a cluster lists this node's address. The note lasts as long
// as the process, so a claimant that falls silent does not set off a founding.
//
// If this node's cluster has replaced the claimant's, the reply proves that.
func (w *Monitor) AnswerClaim(notice wire.Notice) (reply wire.Notice) {
	if self := w.cfg.Self(); self.Etcd.Serving() {
		reply.Signed = self.History.From(notice.ClusterID).Signed()
	}
	if w.heardSealed(notice) {
		return reply
	}
	claim := notice.Claim
	w.mu.Lock()
	now := clock.Now()
	last, known := w.claims[claim]
	if !known && len(w.claims) >= maxClaims {
		delete(w.claims, slices.MinFunc(slices.Collect(maps.Keys(w.claims)), func(a, b wire.Claim) int { return w.claims[a].Compare(w.claims[b]) }))
	}
	w.claims[claim] = now
	// Claims need no credentials, so they must not be able to spin the loops.
	news := (!known || now.Sub(last) >= inTouchFor) && len(w.claims) < maxClaims
	w.mu.Unlock()
	if news {
		w.cfg.Changed()
	}
	return reply
}

// heard notes a hello's sender. Its card is newer than any that a probe has.
func (w *Monitor) heard(card wire.NodeStatus, gauges cluster.EtcdGauges) {
	self := w.cfg.Self()
	if card.Instance == self.Instance || self.ClusterID != 0 && card.ClusterID != self.ClusterID {
		return
	}
	w.mu.Lock()
	now := clock.Now()
	old := w.callers[card.Instance]
	news := old.card != card || now.Sub(old.at) >= inTouchFor
	maps.DeleteFunc(w.callers, func(_ cluster.Instance, c caller) bool { return now.Sub(c.at) >= inTouchFor })
	w.callers[card.Instance] = caller{card, now}
	switch p := w.probes[card.SupervisorURL]; {
	case p == nil:
	case p.last.Answered() && p.last.Node.Instance == card.Instance && !self.AddressChanged:
		// Calling back would bring only this, which an earlier call must not undo.
		if p.last.Gauges = gauges; p.last.Node != card {
			p.last.Node, p.last.At, p.peerFault, p.dialled, news = card, now, nil, time.Time{}, true
		}
	case news:
		p.hurry()
	}
	w.mu.Unlock()
	if news {
		w.cfg.Changed()
	}
}

// hungUp calls a supervisor again as soon as its connection ends. A wiped
// founder may listen only briefly, which must not fall between two probes.
func (w *Monitor) hungUp(address string) {
	w.mu.Lock()
	if p := w.probes["https://"+address]; p != nil && p.last.Answered() {
		p.hurry()
	}
	w.mu.Unlock()
	w.relaunch()
}

func (w *Monitor) relaunch() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

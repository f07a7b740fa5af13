package child

import (
	"encoding/json"
	"io"
	"reflect"
	"sync"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// Beat is the longest gap between two reports of a live child.
const Beat = time.Second

// reporter keeps the latest status and writes it to the parent. It never calls
// etcd, so a slow disk, a WAL replay or a defragmentation cannot silence it.
type reporter struct {
	mu     sync.Mutex
	out    *json.Encoder
	status cluster.EtcdStatus
	// stale counts the beats since the status was last brought up to date.
	stale int
	// still counts the beats since etcd last showed progress, once that is expected.
	still    int
	expected bool
	// defragmentations counts those under way: ours, and those that clients asked for.
	defragmentations int
}

// missedBeats is how many beats may pass without a sample, or without progress.
const missedBeats = 2

func newReporter(w io.Writer) *reporter {
	r := &reporter{out: json.NewEncoder(w)}
	r.status.State = cluster.EtcdLoading
	return r
}

func (r *reporter) beat() {
	for range time.Tick(Beat) {
		r.mu.Lock()
		r.stale++
		r.still++
		if r.stale > missedBeats && r.status.State == cluster.EtcdRunning {
			// Whatever blocks the samples blocks the clients too.
			r.status.Quorum = false
			r.status.QuorumError = "etcd's database is blocked, by a slow disk, a defragmentation or a deadlock"
		}
		r.send()
		r.mu.Unlock()
	}
}

// send is called with the lock held.
func (r *reporter) send() {
	stalled := r.expected && max(r.stale, r.still) > missedBeats
	_ = r.out.Encode(Report{Status: &r.status, Stalled: stalled})
}

// expectProgress ends the loading, which may take any time and shows no progress.
func (r *reporter) expectProgress() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expected = true
	r.stale, r.still = 0, 0
}

func (r *reporter) noteProgress() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.still = 0
}

// update applies edit, and reports at once if more than the gauges changed.
func (r *reporter) update(edit func(*cluster.EtcdStatus)) cluster.EtcdStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.status
	r.stale = 0
	edit(&r.status)
	before.EtcdGauges = r.status.EtcdGauges
	if !reflect.DeepEqual(before, r.status) {
		r.send()
	}
	return r.status
}

// defragmenting reports a defragmentation until end is called. It holds up all of
// etcd, and must not be taken for a deadlock.
func (r *reporter) defragmenting() (end func()) {
	count := func(change int) {
		r.update(func(s *cluster.EtcdStatus) {
			r.defragmentations += change
			s.Defragmenting = r.defragmentations > 0
		})
	}
	count(+1)
	return func() { count(-1) }
}

func (r *reporter) last(kind cluster.ExitKind, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.out.Encode(Report{Exit: kind, Cause: cause.Error()})
}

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
}

func newReporter(w io.Writer) *reporter {
	r := &reporter{out: json.NewEncoder(w)}
	r.status.State = cluster.EtcdLoading
	return r
}

func (r *reporter) beat() {
	for range time.Tick(Beat) {
		r.mu.Lock()
		if r.stale++; r.stale > 2 && r.status.State == cluster.EtcdRunning {
			// Whatever blocks the samples blocks the clients too. It is no hang,
			// since a restart would mend neither.
			r.status.Quorum, r.status.QuorumError = false, "etcd's database is blocked, by a slow disk or a defragmentation"
		}
		_ = r.out.Encode(Report{Status: &r.status})
		r.mu.Unlock()
	}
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
		_ = r.out.Encode(Report{Status: &r.status})
	}
	return r.status
}

func (r *reporter) last(kind cluster.ExitKind, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.out.Encode(Report{Exit: kind, Cause: cause.Error()})
}

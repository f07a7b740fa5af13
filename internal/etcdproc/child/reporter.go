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
}

func newReporter(w io.Writer) *reporter {
	r := &reporter{out: json.NewEncoder(w)}
	r.status.State = cluster.EtcdLoading
	return r
}

func (r *reporter) beat() {
	for range time.Tick(Beat) {
		r.mu.Lock()
		_ = r.out.Encode(Report{Status: &r.status})
		r.mu.Unlock()
	}
}

// update applies edit, and reports at once if more than the gauges changed.
func (r *reporter) update(edit func(*cluster.EtcdStatus)) (now cluster.EtcdStatus, changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.status
	edit(&r.status)
	before.EtcdGauges = r.status.EtcdGauges
	if changed = !reflect.DeepEqual(before, r.status); changed {
		_ = r.out.Encode(Report{Status: &r.status})
	}
	return r.status, changed
}

func (r *reporter) last(kind cluster.ExitKind, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.out.Encode(Report{Exit: kind, Cause: cause.Error()})
}

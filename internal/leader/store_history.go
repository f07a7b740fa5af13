package leader

import "time"

// history remembers when the store had which revision, for as long as retention
// asks. etcd's own compactor does the routine work, but only once a period.
type history struct {
	retention time.Duration
	marks     []mark
}

type mark struct {
	at       time.Time
	revision int64
}

const marksPerRetention = 100

func (h *history) note(now time.Time, revision int64) {
	n := len(h.marks)
	if h.retention > 0 && (n == 0 || revision != h.marks[n-1].revision && now.Sub(h.marks[n-1].at) >= h.retention/marksPerRetention) {
		h.marks = append(h.marks, mark{now, revision})
	}
	for len(h.marks) > 1 && now.Sub(h.marks[1].at) >= h.retention {
		h.marks = h.marks[1:]
	}
}

// expired returns the newest revision known to be older than retention, or zero.
func (h *history) expired(now time.Time) int64 {
	if len(h.marks) == 0 || now.Sub(h.marks[0].at) < h.retention {
		return 0
	}
	return h.marks[0].revision
}

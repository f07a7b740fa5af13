package leader

import (
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// revisionLog remembers when the store had which revision, for as long as the retention asks. etcd's own compactor
// does the routine work, but only once in each period, and a full database cannot wait for that.
type revisionLog struct {
	clusterID cluster.ID
	retention time.Duration
	// marks has the oldest first.
	marks []mark
}

// mark says that the store had reached a revision at a time.
type mark struct {
	at       time.Time
	revision int64
}

// marksPerRetention bounds the memory. History is kept up to a hundredth of the retention longer than it must be.
const marksPerRetention = 100

func (l *revisionLog) note(now time.Time, revision int64) {
	if l.worthMarking(now, revision) {
		l.marks = append(l.marks, mark{at: now, revision: revision})
	}
	// Of the marks that have expired, only the newest is of any use.
	for len(l.marks) > 1 && now.Sub(l.marks[1].at) >= l.retention {
		l.marks = l.marks[1:]
	}
}

func (l *revisionLog) worthMarking(now time.Time, revision int64) bool {
	if l.retention <= 0 {
		return false
	}
	if len(l.marks) == 0 {
		return true
	}
	last := l.marks[len(l.marks)-1]
	return revision != last.revision && now.Sub(last.at) >= l.retention/marksPerRetention
}

// expired returns the newest revision that is known to be older than the retention, or zero.
func (l *revisionLog) expired(now time.Time) int64 {
	if len(l.marks) == 0 || now.Sub(l.marks[0].at) < l.retention {
		return 0
	}
	return l.marks[0].revision
}

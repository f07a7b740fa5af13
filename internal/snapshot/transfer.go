package snapshot

import (
	"io"
	"os"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

const (
	// reportInterval is the shortest time between two reports of progress.
	reportInterval = 100 * time.Millisecond
	// copyPartSize is how much is written between two checks for room, and between two syncs.
	copyPartSize = 32 << 20
)

// Report is told how a long job is going. It may be nil.
type Report func(api.Progress)

// announce reports a step whose progress cannot be measured.
func (r Report) announce(doing string) {
	if r != nil {
		r(api.Progress{Doing: doing})
	}
}

// Meter returns a reader that reports how much of size has been read. It reports at most ten
// times a second, and at the end.
func (r Report) Meter(doing string, from io.Reader, size int64) io.Reader {
	if r == nil {
		return from
	}
	return &meter{from: from, report: r, progress: api.Progress{Doing: doing, Total: size}}
}

type meter struct {
	from       io.Reader
	report     Report
	progress   api.Progress
	reportedAt time.Time
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	m.progress.Done += int64(n)

	finished := m.progress.Done == m.progress.Total
	if n > 0 && (finished || time.Since(m.reportedAt) > reportInterval) {
		m.reportedAt = time.Now()
		m.report(m.progress)
	}
	return n, err
}

// copyCheckingRoom copies size bytes to a file in folder, in parts.
//
// It checks for room before each part, since etcd and other programs write to the disk meanwhile.
// It syncs after each part, so that etcd's own syncs never wait behind gigabytes of ours.
func copyCheckingRoom(dir datadir.Dir, folder string, to *os.File, from io.Reader, size int64) error {
	for left := size; left > 0; left -= copyPartSize {
		if err := dir.CheckRoom(folder, left); err != nil {
			return err
		}
		if _, err := io.CopyN(to, from, min(left, copyPartSize)); err != nil {
			return problem.New(problem.SnapshotFailed, "the copy was interrupted").Because(err.Error())
		}
		if err := to.Sync(); err != nil {
			return err
		}
	}
	return nil
}

package snapshot

import (
	"io"
	"os"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

const reportEvery = 100 * time.Millisecond

// Report is told how a long job is going. It may be nil.
type Report func(api.Progress)

func (r Report) say(doing string) {
	if r != nil {
		r(api.Progress{Doing: doing})
	}
}

// Meter returns a reader that reports on itself, ten times a second at most.
func (r Report) Meter(doing string, from io.Reader, size int64) io.Reader {
	if r == nil {
		return from
	}
	return &meter{from: from, report: r, progress: api.Progress{Doing: doing, Total: size}}
}

type meter struct {
	from     io.Reader
	report   Report
	progress api.Progress
	last     time.Time
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	if m.progress.Done += int64(n); n > 0 && (time.Since(m.last) > reportEvery || m.progress.Done == m.progress.Total) {
		m.last = time.Now()
		m.report(m.progress)
	}
	return n, err
}

const copyPart = 32 << 20

// copyWithin copies size bytes to a file in folder. It asks for room before each
// part, since etcd and others write to that disk meanwhile, and syncs after each,
// so that etcd's own syncs never queue behind gigabytes.
func copyWithin(dir datadir.Dir, folder string, to *os.File, from io.Reader, size int64) error {
	for left := size; left > 0; left -= copyPart {
		if err := dir.CheckRoom(folder, left); err != nil {
			return err
		}
		if _, err := io.CopyN(to, from, min(left, copyPart)); err != nil {
			return problem.New(problem.SnapshotFailed, "the copy broke off").Because(err.Error())
		}
		if err := to.Sync(); err != nil {
			return err
		}
	}
	return nil
}

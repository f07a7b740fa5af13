package logging

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"
)

const (
	// queueLines is how many lines wait for a reader that has fallen behind.
	queueLines = 4096
	// writeWait is how long a caller waits to see its line written. A log that is
	// being read thus has each line before the next step is taken, and a crash
	// loses none.
	writeWait = 20 * time.Millisecond
	// ExitWait is how long a process that is ending waits for its log to be read.
	ExitWait = 2 * time.Second
)

// dropped counts the lines that were lost. It is global because standard error is.
var dropped atomic.Int64

// Dropped returns how many log lines this process could not write.
func Dropped() int64 { return dropped.Load() }

// queue is a writer that neither blocks nor fails. One goroutine writes the lines
// out, and only that goroutine hangs when nobody reads them.
//
// zerolog's diode does not do here: it reports its own failures on standard error,
// which is the very file that is stuck.
type queue struct {
	out io.Writer
	// notice returns the line that says how many were dropped.
	notice  func(count int64) []byte
	entries chan entry
	// behind means that a caller has waited for writeWait without seeing its line written.
	// No caller waits again until the queue is empty, so a stuck log slows nothing down.
	behind atomic.Bool
	// overflow counts the lines that found no room since the last one that did.
	overflow atomic.Int64

	// Only the goroutine in drain uses the fields below.

	// unreported counts the dropped lines that the log does not mention yet.
	unreported int64
	// endsMidLine means that the last write was cut short.
	endsMidLine bool
}

// entry is one line. One without text only marks a place in the queue.
type entry struct {
	text []byte
	// droppedBefore counts the lines that found no room just before this one.
	droppedBefore int64
	// done is closed when the line has been written or dropped.
	done chan struct{}
}

// newQueue starts a queue that lasts as long as the process.
func newQueue(out io.Writer, notice func(count int64) []byte) *queue {
	q := &queue{out: out, notice: notice, entries: make(chan entry, queueLines)}
	go q.drain()
	return q
}

// Write takes one whole line, and drops it if the queue is full.
func (q *queue) Write(line []byte) (int, error) {
	droppedBefore := q.overflow.Swap(0)
	queued := entry{text: bytes.Clone(line), droppedBefore: droppedBefore, done: make(chan struct{})}
	select {
	case q.entries <- queued:
		q.awaitWritten(queued)
	default:
		dropped.Add(1)
		q.overflow.Add(droppedBefore + 1)
	}
	return len(line), nil
}

// awaitWritten waits for writeWait at most.
func (q *queue) awaitWritten(queued entry) {
	if q.behind.Load() {
		return
	}
	select {
	case <-queued.done:
	case <-time.After(writeWait):
		q.behind.Store(true)
	}
}

// flush waits until all lines so far are written, or the time is up.
func (q *queue) flush(limit time.Duration) {
	timeUp := time.After(limit)
	mark := entry{done: make(chan struct{})}
	select {
	case q.entries <- mark:
	case <-timeUp:
		return
	}
	select {
	case <-mark.done:
	case <-timeUp:
	}
}

// drain writes the lines out, for as long as the process runs.
func (q *queue) drain() {
	for next := range q.entries {
		q.reportDropped(next.droppedBefore)
		if len(next.text) > 0 {
			q.writeOrDrop(next.text)
		}
		if len(q.entries) == 0 {
			// The next line may be hours away, so the latest gap is reported at once.
			droppedSince := q.overflow.Swap(0)
			q.reportDropped(droppedSince)
			q.behind.Store(false)
		}
		close(next.done)
	}
}

// reportDropped writes a notice of dropped lines. If that fails too, the next notice counts
// them as well.
func (q *queue) reportDropped(count int64) {
	q.unreported += count
	if q.unreported == 0 {
		return
	}
	if err := q.write(q.notice(q.unreported)); err == nil {
		q.unreported = 0
	}
}

func (q *queue) writeOrDrop(line []byte) {
	if err := q.write(line); err != nil {
		dropped.Add(1)
		q.unreported++
	}
}

// write writes one line. If a full disk has cut the last one short, it ends that first, so
// that this one can be parsed.
func (q *queue) write(line []byte) error {
	if q.endsMidLine {
		line = append([]byte("\n"), line...)
	}
	n, err := q.out.Write(line)
	if n > 0 {
		q.endsMidLine = line[n-1] != '\n'
	}
	return err
}

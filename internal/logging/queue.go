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

// dropped belongs to the process, as its standard error does.
var dropped atomic.Int64

// Dropped returns how many log lines this process could not write.
func Dropped() int64 { return dropped.Load() }

// queue is a writer that neither blocks nor fails. One goroutine writes the lines
// out, and only that goroutine hangs when nobody reads them.
//
// zerolog's diode does not do here: it reports its own trouble on standard error,
// which is the very file that is stuck.
type queue struct {
	out io.Writer
	// notice renders the line that says how many were dropped.
	notice  func(count int64) []byte
	entries chan entry
	// behind means that a caller has waited in vain. Nobody waits again until the
	// queue is empty.
	behind atomic.Bool
	// overflow counts the lines that found no room since the last one that did.
	overflow atomic.Int64

	// untold counts the dropped lines that the log does not mention yet, and torn
	// means that it ends in the middle of a line. Both belong to drain.
	untold int64
	torn   bool
}

// entry is one line. One without text only marks a place in the queue.
type entry struct {
	text          []byte
	droppedBefore int64
	done          chan struct{}
}

// newQueue starts a queue that lasts as long as the process.
func newQueue(out io.Writer, notice func(count int64) []byte) *queue {
	q := &queue{out: out, notice: notice, entries: make(chan entry, queueLines)}
	go q.drain()
	return q
}

// Write takes one whole line.
func (q *queue) Write(line []byte) (int, error) {
	e := entry{text: bytes.Clone(line), droppedBefore: q.overflow.Swap(0), done: make(chan struct{})}
	select {
	case q.entries <- e:
		q.await(e)
	default:
		dropped.Add(1)
		q.overflow.Add(e.droppedBefore + 1)
	}
	return len(line), nil
}

func (q *queue) await(e entry) {
	if q.behind.Load() {
		return
	}
	select {
	case <-e.done:
	case <-time.After(writeWait):
		q.behind.Store(true)
	}
}

// flush waits until all lines so far are written, or the time is up.
func (q *queue) flush(patience time.Duration) {
	timeUp := time.After(patience)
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

func (q *queue) drain() {
	for e := range q.entries {
		q.tell(e.droppedBefore)
		if len(e.text) > 0 {
			q.writeOrDrop(e.text)
		}
		if len(q.entries) == 0 {
			// The next line may be hours away, so the gap is mentioned now.
			q.tell(q.overflow.Swap(0))
			q.behind.Store(false)
		}
		close(e.done)
	}
}

// tell mentions a gap in the log, together with any that could not be mentioned.
func (q *queue) tell(count int64) {
	q.untold += count
	if q.untold == 0 {
		return
	}
	if err := q.write(q.notice(q.untold)); err == nil {
		q.untold = 0
	}
}

func (q *queue) writeOrDrop(line []byte) {
	if err := q.write(line); err != nil {
		dropped.Add(1)
		q.untold++
	}
}

// write ends a line that a full disk has cut short, so that the next can be parsed.
func (q *queue) write(line []byte) error {
	if q.torn {
		line = append([]byte("\n"), line...)
	}
	n, err := q.out.Write(line)
	if n > 0 {
		q.torn = line[n-1] != '\n'
	}
	return err
}

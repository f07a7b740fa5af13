// Package logging builds the daemon's one logger, and writes its audit lines.
//
// Logging never holds up or ends the process. Lines that nobody reads, or that
// cannot be written, are dropped and counted, and the log says so once it works.
package logging

import (
	"bytes"
	"io"
	stdlog "log"
	"os"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"
)

// Format is how log lines are written.
type Format string

// The formats. Auto is Console on a terminal and JSON elsewhere.
const (
	Auto    Format = "auto"
	JSON    Format = "json"
	Console Format = "console"
)

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

// Log is a logger with the queue behind it.
type Log struct {
	zerolog.Logger
	queue *queue
}

// New returns a log that writes to out. The caller flushes it before it exits.
func New(out *os.File, level zerolog.Level, format Format) *Log {
	newLogger := loggerFor(out, format)
	notice := func(count int64) []byte {
		var line bytes.Buffer
		logger := newLogger(&line)
		logger.Warn().Int64("dropped", count).Msg("log lines were dropped here, because the log was not read or could not be written")
		return line.Bytes()
	}
	q := newQueue(out, notice)
	return &Log{Logger: newLogger(q).Level(level), queue: q}
}

// Flush waits for the lines that are not written yet, but no longer than ExitWait.
func (l *Log) Flush() { l.queue.flush(ExitWait) }

// CaptureStandard takes in what libraries print with Go's own log package, which
// would wait for standard error without a bound.
func (l *Log) CaptureStandard() {
	stdlog.SetFlags(0)
	stdlog.SetOutput(warnings{l.Logger})
}

// warnings logs each write as a warning.
type warnings struct{ log zerolog.Logger }

func (w warnings) Write(text []byte) (int, error) {
	w.log.Warn().Msg(string(bytes.TrimSpace(text)))
	return len(text), nil
}

// loggerFor returns a maker of loggers whose lines have the form that suits out.
// Each line reaches the given writer in one call.
func loggerFor(out *os.File, format Format) func(io.Writer) zerolog.Logger {
	terminal := term.IsTerminal(int(out.Fd()))
	toJournal := isJournal(out)
	render := func(w io.Writer) io.Writer { return w }
	if format == Console || format == Auto && terminal {
		render = func(w io.Writer) io.Writer {
			return zerolog.ConsoleWriter{Out: w, NoColor: !terminal || os.Getenv("NO_COLOR") != "", TimeFormat: time.TimeOnly}
		}
	}
	stamp := zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) {
		e.Str(zerolog.TimestampFieldName, time.Now().Format(timeLayout))
	})
	return func(w io.Writer) zerolog.Logger {
		if toJournal {
			return zerolog.New(journal{out: w, render: render}).Hook(stamp)
		}
		return zerolog.New(render(w)).Hook(stamp)
	}
}

// Outcome is how an audited action ended.
type Outcome string

// The outcomes. Pending is for a recovery that is recorded, and not yet in place.
const (
	Done    Outcome = "done"
	Refused Outcome = "refused"
	Failed  Outcome = "failed"
	Unknown Outcome = "unknown"
	Pending Outcome = "pending"
)

// OutcomeOf is for a call to etcd, which may take effect although it failed.
func OutcomeOf(err error) Outcome {
	if err != nil {
		return Unknown
	}
	return Done
}

// Audit starts a line that records a membership, certificate or recovery
// action. It is written at any log level.
func Audit(log zerolog.Logger, action, actor, target string, outcome Outcome) *zerolog.Event {
	always := log.Level(zerolog.InfoLevel)
	//nolint:zerologlint // The caller sends it.
	return always.Info().Bool("audit", true).Str("action", action).Str("actor", actor).Str("target", target).Str("outcome", string(outcome))
}

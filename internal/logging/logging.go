// Package logging builds the daemon's one logger, and writes its audit lines.
package logging

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"syscall"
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

// New returns a logger that writes to out.
func New(out *os.File, level zerolog.Level, format Format) zerolog.Logger {
	terminal := term.IsTerminal(int(out.Fd()))
	render := func(w io.Writer) io.Writer { return w }
	if format == Console || format == Auto && terminal {
		render = func(w io.Writer) io.Writer {
			return zerolog.ConsoleWriter{Out: w, NoColor: !terminal || os.Getenv("NO_COLOR") != "", TimeFormat: time.TimeOnly}
		}
	}
	w := render(out)
	if isJournal(out) {
		w = journal{out: out, render: render}
	}
	stamp := zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) {
		e.Str(zerolog.TimestampFieldName, time.Now().Format(timeLayout))
	})
	return zerolog.New(zerolog.SyncWriter(w)).Level(level).Hook(stamp)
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

// isJournal reports whether systemd has connected this very file to the journal.
func isJournal(out *os.File) bool {
	var st syscall.Stat_t
	return syscall.Fstat(int(out.Fd()), &st) == nil && os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", st.Dev, st.Ino)
}

// journal prefixes each line with the syslog priority, which journald strips.
type journal struct {
	out    io.Writer
	render func(io.Writer) io.Writer
}

func (j journal) Write(line []byte) (int, error) { return j.WriteLevel(zerolog.InfoLevel, line) }

func (j journal) WriteLevel(level zerolog.Level, line []byte) (int, error) {
	priority := "<6>"
	switch level {
	case zerolog.TraceLevel, zerolog.DebugLevel:
		priority = "<7>"
	case zerolog.WarnLevel:
		priority = "<4>"
	case zerolog.ErrorLevel, zerolog.FatalLevel, zerolog.PanicLevel:
		priority = "<3>"
	}
	buf := bytes.NewBufferString(priority)
	if _, err := j.render(buf).Write(line); err != nil {
		return 0, err
	}
	_, err := buf.WriteTo(j.out)
	return len(line), err
}

package logging

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/rs/zerolog"
)

// isJournal reports whether systemd has connected this very file to the journal. A child
// process inherits the variable even if its output is redirected, so the file is compared.
func isJournal(out *os.File) bool {
	var stat syscall.Stat_t
	if err := syscall.Fstat(int(out.Fd()), &stat); err != nil {
		return false
	}
	return os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}

// priority returns the prefix from which journald takes a line's level, as sd-daemon(3)
// describes it. journald removes the prefix from the line.
func priority(level zerolog.Level) string {
	switch level {
	case zerolog.TraceLevel, zerolog.DebugLevel:
		return "<7>"
	case zerolog.WarnLevel:
		return "<4>"
	case zerolog.ErrorLevel, zerolog.FatalLevel, zerolog.PanicLevel:
		return "<3>"
	}
	return "<6>"
}

// journalWriter begins each line with its priority.
type journalWriter struct {
	out io.Writer
	// render wraps a writer so that it gets the line as JSON or as console text.
	render func(io.Writer) io.Writer
}

func (j journalWriter) Write(line []byte) (int, error) {
	return j.WriteLevel(zerolog.InfoLevel, line)
}

// WriteLevel is what zerolog calls in the place of Write, since the method exists.
func (j journalWriter) WriteLevel(level zerolog.Level, line []byte) (int, error) {
	buf := bytes.NewBufferString(priority(level))
	if _, err := j.render(buf).Write(line); err != nil {
		return 0, err
	}
	_, err := buf.WriteTo(j.out)
	return len(line), err
}

// PrintError writes the plain text of the error that ends a process. In the journal
// each of its lines is an error, so that `journalctl -p err` shows why.
func PrintError(out *os.File, text string) {
	prefix := ""
	if isJournal(out) {
		prefix = priority(zerolog.ErrorLevel)
	}
	for line := range strings.Lines(text) {
		_, _ = out.WriteString(prefix + line)
	}
}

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

// isJournal reports whether systemd has connected this very file to the journal.
func isJournal(out *os.File) bool {
	var st syscall.Stat_t
	return syscall.Fstat(int(out.Fd()), &st) == nil && os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", st.Dev, st.Ino)
}

// priority is the prefix from which journald takes a line's level. It strips it.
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

// journal prefixes each line with its priority.
type journal struct {
	out    io.Writer
	render func(io.Writer) io.Writer
}

func (j journal) Write(line []byte) (int, error) { return j.WriteLevel(zerolog.InfoLevel, line) }

func (j journal) WriteLevel(level zerolog.Level, line []byte) (int, error) {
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

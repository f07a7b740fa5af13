package etcdproc

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// repeatAfter is how long a warning that etcd keeps giving stays at debug level.
const repeatAfter = 10 * time.Minute

// hangUp matches the errors of a connection that the client itself has ended.
// Health checks do that all the time, the supervisor's own among them.
var hangUp = regexp.MustCompile(`EOF$|connection reset by peer|broken pipe|use of closed network connection`)

// logRelay sends the child's log through the parent's. It outlives each child,
// so that a crash loop is as quiet as a single crash.
type logRelay struct {
	log  zerolog.Logger
	said map[string]time.Time
	// covered matches what etcd says about conditions that the supervisor
	// reports itself, once and with a cause, and about its normal comings and goings.
	covered *regexp.Regexp
	// noSpace is the latest line that spoke of a full disk.
	noSpace atomic.Pointer[complaint]
	// clientRefusal is the latest line that spoke of a client that was not let in.
	clientRefusal atomic.Pointer[complaint]
}

type complaint struct {
	text string
	at   time.Time
}

func newLogRelay(log zerolog.Logger) *logRelay {
	return &logRelay{
		log: log.With().Str("component", "etcd").Logger(), said: map[string]time.Time{},
		covered: regexp.MustCompile(`(?i)remote peer|peer became inactive|prober detected|failed to reach the peer|failed to get version|` +
			`read ?index|failed to publish|stopped publish|single port|simple token|permanently removed|server error|must be removed|` +
			`removed member|mismatch member|ID mismatch|sender ID|unknown remote|storage version|schema version|cluster version|` +
			`cannot campaign|stepped down|dropped internal Raft|failed to send out heartbeat|server (has|is) stop|rejected connection on peer|` +
			`failed to process Raft|streaming request|setting up serving|skipped attributes|failed to send (merged|database) snapshot|` +
			`failed to (apply|read Raft)|request stats`),
	}
}

// copy relays lines until the child closes its end, and returns the first that
// was fatal.
func (r *logRelay) copy(from io.Reader) (fatal string) {
	for in := bufio.NewReader(from); ; {
		line, err := in.ReadString('\n')
		if line = strings.TrimRight(line, "\n"); line != "" {
			fatal = cmp.Or(fatal, r.relay(line))
		}
		if err != nil {
			return fatal
		}
	}
}

func (r *logRelay) relay(line string) (fatal string) {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(line), &fields) != nil {
		line = datadir.Readable(line)
		r.log.Debug().Msg(line) // Go's own report of a crash, with its stack.
		if strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			return line
		}
		return ""
	}
	for key, value := range fields {
		fields[key] = readableField(value)
	}
	text := func(key string) (s string) {
		_ = json.Unmarshal(fields[key], &s)
		return s
	}
	message, level := text("msg"), zerolog.DebugLevel
	if strings.Contains(text("error"), syscall.ENOSPC.Error()) {
		r.noSpace.Store(&complaint{message + ": " + text("error"), time.Now()})
	}
	rejected := strings.HasPrefix(message, "rejected connection on client")
	hungUp := rejected && hangUp.MatchString(text("error"))
	if rejected && !hungUp || strings.Contains(text("error"), "accept tcp") {
		r.clientRefusal.Store(&complaint{message + ": " + text("error"), time.Now()})
	}
	etcdLevel := text("level")
	if hungUp {
		etcdLevel = "debug"
	}
	switch etcdLevel {
	case "panic", "fatal": // Logged by the manager, as the cause of the exit.
		fatal = strings.TrimSuffix(message+": "+text("error"), ": ")
	case "error":
		level = r.unlessRepeated(zerolog.ErrorLevel, message)
	case "warn":
		level = r.unlessRepeated(zerolog.WarnLevel, message)
	}
	event := r.log.WithLevel(level)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains([]string{"msg", "level", "message", "time", "component", "audit"}, key) {
			event.RawJSON(key, fields[key])
		}
	}
	event.Msg(message)
	return fatal
}

// readableField puts the data directory's usual path into a field that is a string.
// The string is decoded first, because the path may need escaping.
func readableField(value json.RawMessage) json.RawMessage {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return value
	}
	readable := datadir.Readable(text)
	if readable == text {
		return value
	}
	encoded, _ := json.Marshal(readable) // A string always encodes.
	return encoded
}

func (r *logRelay) unlessRepeated(level zerolog.Level, message string) zerolog.Level {
	if r.covered.MatchString(message) || time.Since(r.said[message]) < repeatAfter {
		return zerolog.DebugLevel
	}
	if len(r.said) > 1000 {
		clear(r.said)
	}
	r.said[message] = time.Now()
	return level
}

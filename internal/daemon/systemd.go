package daemon

import (
	"fmt"
	"strings"

	sd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// service speaks to systemd. Outside it, every call does nothing.
type service struct {
	log      zerolog.Logger
	watchdog bool
	status   string
	// served is whether the current node has been a voter with quorum.
	served bool
}

func newService(log zerolog.Logger) *service {
	interval, _ := sd.SdWatchdogEnabled(false)
	return &service{log: log, watchdog: interval > 0}
}

// started reports readiness, which means that the API listens and no more.
// Waiting for quorum would deadlock nodes that are started one after another.
func (s *service) started() {
	s.served = false
	s.notify(sd.SdNotifyReady)
}

func (s *service) update(status string, live bool) {
	if status != s.status {
		s.status = status
		s.notify("STATUS=" + strings.ReplaceAll(status, "\n", " "))
	}
	if s.watchdog && live {
		s.notify(sd.SdNotifyWatchdog)
	}
}

func (s *service) stopping() { s.notify(sd.SdNotifyStopping) }

func (s *service) notify(state string) {
	if _, err := sd.SdNotify(false, state); err != nil {
		s.log.Debug().Err(err).Msg("cannot notify systemd")
	}
}

// statusLine is the phase and the first problem.
func statusLine(f health.Facts, problems []problem.Problem) string {
	line := string(f.Self.Phase)
	if f.Serving() {
		line += fmt.Sprintf(", one of %d, failure tolerance %d", len(f.Self.Members.Voters()), f.Tolerance())
	}
	if len(problems) > 0 {
		line += fmt.Sprintf(": %s: %s", problems[0].Reason, problems[0].Message)
	}
	return line
}

package daemon

import (
	"fmt"
	"strings"

	sd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// systemdNotifier tells systemd how the daemon is. Outside systemd, every call does nothing.
type systemdNotifier struct {
	log zerolog.Logger
	// watchdog means that systemd restarts the daemon unless it keeps hearing from it.
	watchdog bool
	// status is the line that systemd was last given.
	status string
}

func newSystemdNotifier(log zerolog.Logger) *systemdNotifier {
	interval, _ := sd.SdWatchdogEnabled(false)
	return &systemdNotifier{log: log, watchdog: interval > 0}
}

// started reports readiness, which means that the API listens and no more.
// Waiting for quorum would deadlock nodes that are started one after another.
func (s *systemdNotifier) started() { s.notify(sd.SdNotifyReady) }

// update sets the line that `systemctl status` shows. Only a live daemon resets the watchdog.
func (s *systemdNotifier) update(status string, live bool) {
	if status != s.status {
		s.status = status
		s.notify("STATUS=" + strings.ReplaceAll(status, "\n", " "))
	}
	if s.watchdog && live {
		s.notify(sd.SdNotifyWatchdog)
	}
}

func (s *systemdNotifier) stopping() { s.notify(sd.SdNotifyStopping) }

func (s *systemdNotifier) notify(state string) {
	if _, err := sd.SdNotify(false, state); err != nil {
		s.log.Debug().Err(err).Msg("cannot notify systemd")
	}
}

// statusLine is the phase and the first problem.
func statusLine(facts health.Facts, problems []problem.Problem) string {
	line := string(facts.Self.Phase)
	if facts.Serving() {
		voters := len(facts.Self.Members.Voters())
		line += fmt.Sprintf(", one of %d, failure tolerance %d", voters, facts.Tolerance())
	}
	if len(problems) > 0 {
		line += fmt.Sprintf(": %s: %s", problems[0].Reason, problems[0].Message)
	}
	return line
}

package logging

import "github.com/rs/zerolog"

// Outcome is how an audited action ended.
type Outcome string

// The outcomes.
const (
	// Done means that the action took effect.
	Done Outcome = "done"
	// Refused means that it was not allowed.
	Refused Outcome = "refused"
	// Failed means that it was tried, and ended with an error.
	Failed Outcome = "failed"
	// Unknown means that it may or may not have taken effect.
	Unknown Outcome = "unknown"
	// Pending is for a recovery that is in the state file, and whose data is not in place yet.
	Pending Outcome = "pending"
)

// OutcomeOf is for a call to etcd. That may take effect although it returned an error, so
// an error gives Unknown and not Failed.
func OutcomeOf(err error) Outcome {
	if err != nil {
		return Unknown
	}
	return Done
}

// Audit starts the log line for a membership, certificate or recovery action: the actor did
// the action to the target. The line is written at any log level. The caller may add fields,
// and must send it with Msg.
func Audit(log zerolog.Logger, action, actor, target string, outcome Outcome) *zerolog.Event {
	unfiltered := log.Level(zerolog.InfoLevel)
	//nolint:zerologlint // The caller sends it.
	return unfiltered.Info().
		Bool("audit", true).
		Str("action", action).
		Str("actor", actor).
		Str("target", target).
		Str("outcome", string(outcome))
}

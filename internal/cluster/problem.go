package cluster

import (
	"errors"
	"fmt"
	"time"
)

// Reason names a kind of problem. Each has a section in docs/troubleshooting.md.
type Reason string

// Reasons for refusing a request.
const (
	Unauthorized    Reason = "Unauthorized"
	Forbidden       Reason = "Forbidden"
	TooManyRequests Reason = "TooManyRequests"
	BadRequest      Reason = "BadRequest"
	NotFound        Reason = "NotFound"
)

// Reasons that hold up a join.
const (
	ServerUnreachable Reason = "ServerUnreachable"
	WaitingForServers Reason = "WaitingForServers"
	TokenRejected     Reason = "TokenRejected"
	CAMismatch        Reason = "CAMismatch"
	ReachedSelf       Reason = "ReachedSelf"
	PeerUnreachable   Reason = "PeerUnreachable"
	NameConflict      Reason = "NameConflict"
	ClockSkew         Reason = "ClockSkew"
	VersionSkew       Reason = "VersionSkew"
	CatchingUp        Reason = "CatchingUp"
)

// Reasons about a node's identity.
const (
	Removed         Reason = "Removed"
	ClusterExists   Reason = "ClusterExists"
	ClusterMismatch Reason = "ClusterMismatch"
	Cloned          Reason = "Cloned"
	Superseded      Reason = "Superseded"
	CommandPending  Reason = "CommandPending"
)

// Reasons about etcd and the other members.
const (
	EtcdStarting      Reason = "EtcdStarting"
	EtcdFailed        Reason = "EtcdFailed"
	NoQuorum          Reason = "NoQuorum"
	PortInUse         Reason = "PortInUse"
	DataDamaged       Reason = "DataDamaged"
	DiskFull          Reason = "DiskFull"
	ClientsRefused    Reason = "ClientsRefused"
	MemberUnreachable Reason = "MemberUnreachable"
)

// Reasons about the machine and the settings.
const (
	DataDirUnavailable Reason = "DataDirUnavailable"
	AddressLost        Reason = "AddressLost"
	SettingsDiffer     Reason = "SettingsDiffer"
	TooFewVoters       Reason = "TooFewVoters"
)

// Reasons about upkeep.
const (
	QuotaLow            Reason = "QuotaLow"
	QuotaExceeded       Reason = "QuotaExceeded"
	UpkeepFailed        Reason = "UpkeepFailed"
	SnapshotFailed      Reason = "SnapshotFailed"
	CertificateExpiring Reason = "CertificateExpiring"
)

// RestoreAdvice ends the hint of a node that looks for members, where there may be none.
const RestoreAdvice = "If every node has lost its data, run `supervisor snapshot restore FILE` on one of them, and the others join it"

// Severity says whether a problem needs a person now.
type Severity string

// The severities.
const (
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

// Problem is one reason why a node or its cluster is not as it should be. The
// same value feeds the log, the API and systemd's status line.
type Problem struct {
	Reason   Reason   `json:"reason"`
	Severity Severity `json:"severity"`
	// Message stays the same for as long as the condition does, so that the
	// log can stay quiet. Whatever varies between attempts belongs in Cause.
	Message string `json:"message"`
	// Cause is the underlying error, verbatim.
	Cause string `json:"cause,omitempty"`
	Hint  string `json:"hint,omitempty"`
	// Member names the member at fault, where that is a single one.
	Member string `json:"member,omitempty"`
	// Certificate names the one that expires.
	Certificate string `json:"certificate,omitempty"`
	// Setting names the one that differs or is out of date.
	Setting string    `json:"setting,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

// Problemf makes a problem with the reason's usual severity.
func Problemf(reason Reason, format string, args ...any) *Problem {
	severity := Critical
	switch reason {
	case WaitingForServers, CatchingUp, EtcdStarting, MemberUnreachable, QuotaLow, UpkeepFailed, SnapshotFailed, CertificateExpiring,
		CommandPending, SettingsDiffer, TooFewVoters:
		severity = Warning
	}
	return &Problem{Reason: reason, Severity: severity, Message: fmt.Sprintf(format, args...)}
}

// Subject tells apart problems that have the same reason.
func (p *Problem) Subject() string { return p.Member + p.Certificate + p.Setting }

// Because returns a copy with the underlying error.
func (p *Problem) Because(cause string) *Problem {
	q := *p
	q.Cause = cause
	return &q
}

// AsWarning returns a copy that needs no person yet.
func (p *Problem) AsWarning() *Problem {
	q := *p
	q.Severity = Warning
	return &q
}

// AsCritical returns a copy that needs a person now.
func (p *Problem) AsCritical() *Problem {
	q := *p
	q.Severity = Critical
	return &q
}

// Hintf returns a copy with the operator's next step.
func (p *Problem) Hintf(format string, args ...any) *Problem {
	q := *p
	q.Hint = fmt.Sprintf(format, args...)
	return &q
}

// From returns a copy that says which server reported the problem.
func (p *Problem) From(serverURL string) *Problem {
	q := *p
	q.Message = serverURL + " says: " + p.Message
	q.Since = time.Time{}
	return &q
}

func (p *Problem) Error() string { return p.Message }

// AsProblem returns the problem inside err, or makes one with the given reason.
func AsProblem(err error, otherwise Reason) *Problem {
	if p, ok := errors.AsType[*Problem](err); ok {
		return p
	}
	return Problemf(otherwise, "%v", err).Because(err.Error())
}

// SkewProblem reports a clock that is too far ahead of another, or behind it.
func SkewProblem(who, other string, ahead time.Duration) *Problem {
	if ahead.Abs() <= MaxClockSkew {
		return nil
	}
	side := "ahead of"
	if ahead < 0 {
		side = "behind"
	}
	return Problemf(ClockSkew, "the clock of %s is more than %s %s that of %s", who, MaxClockSkew, side, other).
		Because("the difference is " + ahead.Abs().Round(time.Second).String()).
		Hintf("set the clock, for example with `timedatectl set-ntp true`; the node then carries on")
}

// UnsetClock reports a clock that shows a time before this program was written,
// as on a board without a battery. Nothing may be dated by it.
func UnsetClock(now time.Time) *Problem {
	floor := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	if !now.Before(floor) {
		return nil
	}
	return Problemf(ClockSkew, "this machine's clock is before %s, so it has not been set", floor.Format(time.DateOnly)).
		Because("it shows " + now.UTC().Format(time.RFC3339)).Hintf("set the clock, for example with `timedatectl set-ntp true`; the node then carries on")
}

// CloneProblem reports that a node's identity is in use at another URL.
func CloneProblem(original Card) *Problem {
	return Problemf(Cloned, "this data directory is a copy of that of %s, which is running at %s", original.Name, original.SupervisorURL).
		Hintf("to move %s here, stop it there and restart this service; to make this machine a new member, give it its own node-name and run `supervisor rejoin --force`", original.Name)
}

// DiskFullProblem reports a disk without room.
func DiskFullProblem(cause string) *Problem {
	return Problemf(DiskFull, "the disk that holds the data directory is full").Because(cause).
		Hintf("free space there (etcd needs 128 MB for its log alone); the node carries on by itself")
}

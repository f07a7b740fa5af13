package problem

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

// Severity says whether a problem needs a person now.
type Severity string

// The severities.
const (
	Warning  Severity = "warning"
	Critical Severity = "critical"
)

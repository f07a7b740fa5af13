package cluster

import (
	"slices"
	"time"
)

// EtcdProcessName is what `top` and /proc call the etcd child.
const EtcdProcessName = "supervisor-etcd"

// EtcdState says whether the etcd child exists and answers.
type EtcdState string

// The states of the child.
const (
	EtcdStopped EtcdState = "stopped"
	// EtcdLoading has been spawned and is reading its data.
	EtcdLoading EtcdState = "loading"
	EtcdRunning EtcdState = "running"
	// EtcdSilent exists but has stopped reporting.
	EtcdSilent EtcdState = "unresponsive"
)

// EtcdSummary is the part of the child's status that other nodes see.
type EtcdSummary struct {
	State  EtcdState `json:"state"`
	Leader ID        `json:"leader,omitempty"`
	// Ready means that the client port is being served. It never turns off.
	Ready bool `json:"ready,omitempty"`
	// Quorum means that the latest linearizable read succeeded, which proves
	// both a quorum and that this member has caught up with it.
	Quorum bool `json:"quorum,omitempty"`
	// Defragmenting makes the member's clients wait.
	Defragmenting bool `json:"defragmenting,omitempty"`
	// RefusesClients means that the client port turns a valid client away. The
	// supervisor finds that out, not the child. Raft may work all the same.
	RefusesClients bool `json:"refusesClients,omitempty"`
}

// Serving reports whether clients get answers from this member.
func (s EtcdSummary) Serving() bool { return s.State == EtcdRunning && s.Ready && s.Quorum }

// EtcdGauges are the figures that change all the time and so wake nobody.
type EtcdGauges struct {
	// Applied is a raft index, and Revision is at least that of its entry.
	Applied   uint64 `json:"applied,omitempty"`
	Revision  int64  `json:"revision,omitempty"`
	Compacted int64  `json:"compacted,omitempty"`
	// DBSize is what counts towards Quota, which is zero if there is none.
	// Defragmenting gives back what is not DBInUse.
	DBSize  int64 `json:"dbSize,omitempty"`
	DBInUse int64 `json:"dbInUse,omitempty"`
	Quota   int64 `json:"quota,omitempty"`
	// Packed means that nothing was compacted since the last defragmentation.
	Packed bool `json:"packed,omitempty"`
	// Digest is computed only while AlarmCorrupt keeps the store from changing.
	Digest Digest `json:"digest,omitzero"`
}

// ChoreTimeout bounds work that goes through a whole database.
const ChoreTimeout = 15 * time.Minute

// AlarmKind is etcd's name for an alarm.
type AlarmKind string

// The alarms. The first refuses puts; the second, all reads and writes.
const (
	AlarmNoSpace AlarmKind = "NOSPACE"
	AlarmCorrupt AlarmKind = "CORRUPT"
)

// Alarm is one of etcd's alarms. Member is zero if it blames no single one.
type Alarm struct {
	Kind   AlarmKind `json:"kind"`
	Member ID        `json:"member"`
}

// EtcdStatus is what the supervisor knows of its child.
type EtcdStatus struct {
	EtcdSummary
	EtcdGauges
	ClusterID ID     `json:"clusterID,omitempty"`
	MemberID  ID     `json:"memberID,omitempty"`
	Term      uint64 `json:"term,omitempty"`
	// QuorumError is why the latest linearizable read failed.
	QuorumError string `json:"quorumError,omitempty"`
	// Members is the local list, which only Quorum vouches for.
	Members Members `json:"members,omitempty"`
	// Records are those of the members that etcd lists or has removed. A View also
	// has that of the ID which it was asked about.
	Records []MemberRecord `json:"records,omitempty"`
	Alarms  []Alarm        `json:"alarms,omitempty"`
	// Connected are the members with an open raft stream. A frozen one keeps it.
	Connected []ID `json:"connected,omitempty"`
	// Active are the members that have lately answered this one as leader.
	Active []ID `json:"active,omitempty"`
	// Exit is the latest unwanted end of the child, until a successor has
	// proved stable.
	Exit *Exit `json:"-"`
}

// Leading reports whether this member is the leader, as far as it knows.
func (s EtcdStatus) Leading() bool {
	return s.State == EtcdRunning && s.Leader != 0 && s.Leader == s.MemberID
}

// Alarmed reports whether an alarm of this kind is on.
func (s EtcdStatus) Alarmed(kind AlarmKind) bool {
	return slices.ContainsFunc(s.Alarms, func(a Alarm) bool { return a.Kind == kind })
}

// View is a status read after a quorum has confirmed that it is current.
type View struct {
	EtcdStatus
	// Spent reports that the ID asked about was once removed, so that etcd
	// will never list it again.
	Spent bool `json:"spent,omitempty"`
}

// ExitKind classifies the end of a child.
type ExitKind string

// The kinds of exit. Only ExitRolledBack speaks against the data by itself.
const (
	// ExitExpelled means that etcd believes it was removed. It also does so
	// when a message for one member reaches another, so only a quorum can tell.
	ExitExpelled ExitKind = "expelled"
	// ExitCrashed is any failure that is not understood. It may be a wrong setting
	// or a bug as well as damage, so only Exit.Files can tell.
	ExitCrashed    ExitKind = "crashed"
	ExitRolledBack ExitKind = "rolled-back"
	ExitDiskFull   ExitKind = "disk-full"
	ExitPortInUse  ExitKind = "port-in-use"
	// ExitLocked means that another program has the database or the WAL.
	ExitLocked ExitKind = "locked"
	// ExitEnvironment covers signals, hangs, permissions, limits and settings.
	ExitEnvironment ExitKind = "environment"
)

// Exit describes the end of a child.
type Exit struct {
	Kind ExitKind
	// Cause is the child's first fatal line.
	Cause string
	// Streak counts the exits of this kind in a row.
	Streak int
	// RetryAt is the earliest time for the next start.
	RetryAt time.Time
	// Files is nil unless etcd has crashed so often that its files were examined.
	Files *Examination
}

// Damaged reports whether etcd keeps crashing, and a check has found damage in its files.
func (e *Exit) Damaged() bool {
	return e != nil && e.Files != nil && e.Files.Verdict == FilesDamaged
}

// Evidence returns etcd's own words, and what the check of its files adds to them.
func (e *Exit) Evidence() string {
	if e.Files == nil || e.Files.Detail == "" || e.Files.Detail == e.Cause {
		return e.Cause
	}
	return e.Cause + "; the check of the files says: " + e.Files.Detail
}

// FilesVerdict is the result of a check of the database and the WAL.
type FilesVerdict string

// The verdicts.
const (
	FilesSound   FilesVerdict = "sound"
	FilesDamaged FilesVerdict = "damaged"
	// FilesUnchecked means that the check did not get to its end.
	FilesUnchecked FilesVerdict = "unchecked"
)

// Examination is what a check of etcd's files has shown.
type Examination struct {
	Verdict FilesVerdict
	// Detail is the damage that was found, or what stopped the check.
	Detail string
}

// Data describes the etcd directory while etcd is not running.
type Data struct {
	// Present means that the directory holds any file at all.
	Present bool
	// ClusterID and MemberID come from the WAL, and are zero without a readable one.
	ClusterID, MemberID ID
	// Committed means that the log holds a committed entry, or may.
	Committed bool
	// Damage is why the WAL could not be read.
	Damage string
	// DBSize is the least that the database can count towards a quota.
	DBSize int64
}

// ChangeKind is one of the things that the leader can do to the cluster.
type ChangeKind string

// The changes.
const (
	ChangeAdd      ChangeKind = "add"
	ChangePromote  ChangeKind = "promote"
	ChangeAddress  ChangeKind = "update-address"
	ChangeRemove   ChangeKind = "remove"
	ChangeHandOver ChangeKind = "hand-over"
)

// Change is one membership change. The child makes it only while it is still
// leader in Term and still has the list Basis, on which it was judged safe.
type Change struct {
	Kind   ChangeKind `json:"kind"`
	Member Member     `json:"member"`
	Term   uint64     `json:"term"`
	Basis  Members    `json:"basis"`
}

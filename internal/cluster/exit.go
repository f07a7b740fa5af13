package cluster

import "time"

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

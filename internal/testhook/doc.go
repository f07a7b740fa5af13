// Package testhook lets tests kill the process at a named point, and bend its
// clock and version. Without the build tag "testhooks" every function is a
// constant or does nothing, and no variable is read.
package testhook

// The variables that a binary built with the tag reads.
const (
	// EnvCrash names a point, as "name#n", at whose nth visit the process
	// kills itself with SIGKILL.
	EnvCrash = "SUPERVISOR_TEST_CRASH"
	// EnvFreeze is as EnvCrash, with SIGSTOP.
	EnvFreeze = "SUPERVISOR_TEST_FREEZE"
	// EnvTrace names a file to which every visit is appended, as "name#n".
	EnvTrace = "SUPERVISOR_TEST_TRACE"
	// EnvClock is a duration added to the wall clock, or the absolute path of a
	// file that holds one and may change.
	EnvClock = "SUPERVISOR_TEST_CLOCK"
	// EnvEtcdVersion replaces the etcd version that the node reports.
	EnvEtcdVersion = "SUPERVISOR_TEST_ETCD_VERSION"
	// EnvLoadDelay is a duration for which the child pretends to replay its WAL.
	EnvLoadDelay = "SUPERVISOR_TEST_LOAD_DELAY"
	// EnvDeadlock names a file. When that appears, the child deletes it, and takes for
	// good the lock of etcd's that it names.
	EnvDeadlock = "SUPERVISOR_TEST_DEADLOCK"
)

// The locks that the file of EnvDeadlock can name.
const (
	DeadlockRaft   = "raft"
	DeadlockWrites = "writes"
	DeadlockReads  = "reads"
)

// Around runs do between the crash points name+":before" and name+":after".
func Around(name string, do func() error) error {
	Point(name, "before")
	err := do()
	Point(name, "after")
	return err
}

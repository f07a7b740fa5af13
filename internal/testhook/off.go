//go:build !testhooks

package testhook

// Point marks a place where a crash must be survivable.
func Point(_, _ string) {}

// EtcdVersion returns the version to report.
func EtcdVersion(actual string) string { return actual }

// DelayLoad marks where the child reads its data.
func DelayLoad() {}

// Deadlock returns the name of a lock that the child must take and keep, or "".
func Deadlock() string { return "" }

// Package clock is the wall clock by which the supervisor dates certificates, snapshots
// and problems, and which it compares with other nodes' clocks.
//
// Decisions never read it: they get the time in their observation. Timeouts and pauses
// use the time package directly, since only durations matter to them.
package clock

import "time"

// Now returns the current time.
func Now() time.Time { return time.Now().Add(offset()) }

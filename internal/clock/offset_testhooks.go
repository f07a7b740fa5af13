//go:build testhooks

package clock

import (
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

// offset lets an end-to-end test give one node a wrong clock. No release has this code.
func offset() time.Duration { return testhook.ClockOffset() }

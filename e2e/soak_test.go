//go:build soak

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// everyPoint is whether the crash sweep leaves out no point.
const everyPoint = true

// TestSoakAllAtOnce forms each size of cluster twenty times, and logs the times.
func TestSoakAllAtOnce(t *testing.T) {
	for _, count := range []int{3, 5} {
		var times []time.Duration
		for i := range 20 {
			t.Run(fmt.Sprint(count, " nodes, run ", i), func(t *testing.T) {
				began := time.Now()
				allAtOnce(newSerialSite(t), count)
				times = append(times, time.Since(began).Round(10*time.Millisecond))
			})
		}
		slices.Sort(times)
		t.Logf("%d nodes: %v", count, times)
	}
}

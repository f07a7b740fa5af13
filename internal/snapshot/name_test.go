package snapshot

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestEveryNodeNameFitsAFileName(t *testing.T) {
	at := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, length := range []int{1, maxLabel, maxLabel + 1, 200, 253} {
		self := wire.NodeStatus{Name: strings.Repeat("n", length), ClusterID: math.MaxUint64}
		namesake := wire.NodeStatus{Name: self.Name[1:] + "2", ClusterID: self.ClusterID}
		name := nameFor(Scheduled, self, at)
		if longest := "." + name + KeysSuffix + "9223372036854775807"; len(longest) > 255 {
			t.Errorf("a name of %d gives a temporary file's of %d", length, len(longest))
		}

		released := "scheduled-" + self.Name + "-ffffffffffffffff-20300101T000000.000Z.db"
		if length <= maxLabel && name != released {
			t.Errorf("%s has become %s", released, name)
		}
		for file, want := range map[string]int{name: 1, released: 1, nameFor(Scheduled, namesake, at): 0} {
			e, _ := describe(file, file, 1, at)
			if got := len(ownScheduled([]Entry{e}, self)); got != want {
				t.Errorf("with a name of %d, %s counts %d times as the node's own", length, file, got)
			}
		}
	}
}

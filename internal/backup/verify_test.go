package backup

import (
	"errors"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/damage"
)

func TestOnlyAFindingSpeaksAgainstASnapshot(t *testing.T) {
	for want, err := range map[cluster.Reason]error{
		cluster.DataDamaged: damage.Found("page 7 is bad"),
		cluster.EtcdFailed:  errors.New("signal: killed"),
		cluster.DiskFull:    cluster.DiskFullProblem("no space left on device"),
	} {
		if got := judge(err, "it is bad"); got.Reason != want {
			t.Errorf("%v gives %+v", err, got)
		}
	}
}

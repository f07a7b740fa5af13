package snapshot

import (
	"errors"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

func TestOnlyAFindingSpeaksAgainstASnapshot(t *testing.T) {
	for want, err := range map[problem.Reason]error{
		problem.DataDamaged: etcdfile.Damage("page 7 is bad"),
		problem.EtcdFailed:  errors.New("signal: killed"),
		problem.DiskFull:    problem.OfFullDisk("no space left on device"),
	} {
		if got := explainFailedCheck(err, "it is bad"); got.Reason != want {
			t.Errorf("%v gives %+v", err, got)
		}
	}
}

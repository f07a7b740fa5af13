package snapshot

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// checkDisk refuses a folder whose disk is not there. A snapshot written to it
// would fill the wrong disk, and be hidden once the right one arrives.
func checkDisk(folder string) error {
	absent := datadir.Absent(folder)
	if absent == nil {
		return nil
	}
	return problem.New(problem.SnapshotFailed, "its disk is not there").Because(absent.Message).Hintf("%s", absent.Hint)
}

package snapshot

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// temporaryName matches the two files that write prepares, and gives the name of
// their snapshot. Other programs, such as rsync, put similar names beside them.
var temporaryName = regexp.MustCompile(`^\.(.+\.db)(?:\.\d+\.partial|\.keys\.age\d+)$`)

// abandonedAfter is longer than any snapshot goes without a write.
const abandonedAfter = 24 * time.Hour

// sweepFolder deletes what a crash left of this node's snapshots. Other nodes,
// other clusters and people may have files in the folder too.
func sweepFolder(folder string, self wire.NodeStatus) {
	files, _ := os.ReadDir(folder)
	var names []string
	unfinished := map[string]bool{}
	for _, f := range files {
		names = append(names, f.Name())
		if match := temporaryName.FindStringSubmatch(f.Name()); match != nil {
			unfinished[match[1]] = true
		}
	}
	present := snapshotsAmong(names)

	isLeftover := func(f os.DirEntry) bool {
		if match := temporaryName.FindStringSubmatch(f.Name()); match != nil {
			snapshot, _ := describe(match[1], "", 0, time.Time{})
			// With another cluster ID it is from before a restore, or a namesake is writing it now.
			return snapshot.takenBy(self.Name) && (snapshot.ClusterID == self.ClusterID || isAbandoned(f))
		}
		name, isSideFile := strings.CutSuffix(f.Name(), KeysSuffix)
		if !isSideFile || present[name] {
			return false
		}
		// A side file can also be alone because someone has moved its
		// snapshot, and then it may hold the only copy of a cluster's CAs. It goes only
		// if its snapshot was never finished, or is one that retention would prune.
		snapshot, _ := describe(name, "", 0, time.Time{})
		ours := snapshot.takenBy(self.Name) && snapshot.ClusterID == self.ClusterID
		return ours && (unfinished[name] || snapshot.Kind == Scheduled)
	}
	for _, f := range files {
		if f.Type().IsRegular() && isLeftover(f) {
			_ = os.Remove(filepath.Join(folder, f.Name()))
		}
	}
}

// snapshotsAmong returns the snapshots that are there under their own name or a longer
// one. People compress and encrypt them with any tool, and still need their side files.
func snapshotsAmong(names []string) map[string]bool {
	present := map[string]bool{}
	for _, name := range names {
		end := strings.LastIndex(name, ".db")
		if end >= 0 && !strings.HasSuffix(name, KeysSuffix) {
			present[name[:end]+".db"] = true
		}
	}
	return present
}

func isAbandoned(f os.DirEntry) bool {
	info, err := f.Info()
	return err == nil && time.Since(info.ModTime()) > abandonedAfter
}

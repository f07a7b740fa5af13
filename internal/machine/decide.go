package machine

import (
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// moveAfter is how long an address must be gone before the node takes another. A network
// that is being restarted usually brings the same one back, and a move costs the node its
// member ID.
const moveAfter = 3 * time.Second

// decideMove says whether the node moves to another address now. canMove means that its own
// is gone and a new start would find another. stayedAt is when that was last not so, and the
// first result is its next value.
func decideMove(stayedAt, now time.Time, canMove bool) (_ time.Time, move bool) {
	if !canMove {
		return now, false
	}
	return stayedAt, now.Sub(stayedAt) > moveAfter
}

// Identity says whose data a directory holds. It is zero for one without a cluster.
type Identity struct {
	ClusterID, MemberID cluster.ID
}

// MayRunUncovered decides what happens after the disk under a node was unmounted. It reports
// whether the data that lay under the mount point is the node's real data, given what the
// node was on the disk that has gone. If not, the node waits for that disk.
//
// The real data is uncovered if the disk was mounted by mistake. The node has then found no
// cluster on that disk, or has joined its own cluster once more under a new member ID.
func MayRunUncovered(was, uncovered Identity) bool {
	if uncovered.ClusterID == 0 {
		return false
	}
	if was.ClusterID == 0 {
		return true
	}
	// Another cluster's data is left from before the disk came. The same member's data is an
	// older copy, which has forgotten writes and votes, and must never run.
	return was.ClusterID == uncovered.ClusterID && was.MemberID != uncovered.MemberID
}

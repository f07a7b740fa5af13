package recovery

import (
	"cmp"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
)

// Describe says what an operator must know of a snapshot before it is restored.
// quota is this node's, or zero for none.
func Describe(source snapshot.Source, v snapshot.Verified, quota int64, now time.Time) []string {
	notes := []string{
		fmt.Sprintf("The snapshot is sound, with %d keys at revision %d. %s", v.Keys, v.Revision, describeAge(source, v, now)),
		describeLeases(v.Leases, source.DropLeases),
	}
	if quota > 0 && float64(v.Size) >= cluster.LowQuota*float64(quota) {
		verdict := "is close to"
		if v.Size >= quota {
			verdict = "exceeds"
		}
		notes = append(notes, fmt.Sprintf("Its size of %s %s this node's quota of %s. Unless defragmenting makes room, "+
			"others cannot join, and etcd refuses writes at the quota. Set `etcd-arg: quota-backend-bytes=%d` on every node.",
			health.Size(v.Size), verdict, health.Size(quota), health.RoomyQuota(quota, v.Size)))
	}
	return notes
}

func describeAge(source snapshot.Source, v snapshot.Verified, now time.Time) string {
	// A second is added so that a fresh one is not "taken now".
	ago := func(at time.Time) string {
		return humanize.RelTime(at, now.Add(time.Second), "ago", "from now") + ", at " + at.UTC().Format(time.RFC3339)
	}
	if taken := cmp.Or(v.TakenAt, source.Named); !taken.IsZero() {
		return "Its age: it was taken " + ago(taken) + "."
	}
	if source.Modified.IsZero() {
		return "Its age is not known."
	}
	return "Its age: its file was written " + ago(source.Modified) + "; if that is a copy, the snapshot is older."
}

func describeLeases(leases int, dropped bool) string {
	const pause = "Pause clients that elect a leader or hold locks, such as Patroni, before you go on: "
	count := english.Plural(leases, "lease", "")
	switch {
	case leases == 0:
		return "It has " + count + ". " + pause + "the locks that they hold now will be gone."
	case dropped:
		return "It has " + count + ". Leases are left out, with their keys. " + pause + "every lock will be free."
	}
	return "It has " + count + ". Leases return too, with their keys. " + pause +
		"an old lock can hand the lead to a stale replica. --drop-leases leaves them out."
}

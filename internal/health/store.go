package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// storeProblems reports etcd's alarms, and a database that nears its quota.
func storeProblems(f Facts) []*problem.Problem {
	if len(f.Etcd.Members) == 0 {
		return nil
	}
	gauges := f.Peers.Gauges(f.Etcd)
	return []*problem.Problem{corruption(f, gauges), quota(f, gauges)}
}

// Size writes a number of bytes as every message and table does.
func Size(bytes int64) string { return humanize.Bytes(uint64(max(0, bytes))) }

func quota(f Facts, gauges map[cluster.ID]cluster.EtcdGauges) *problem.Problem {
	fullest := f.Etcd.Members[0]
	for _, m := range f.Etcd.Members {
		if gauges[m.ID].Fullness() > gauges[fullest.ID].Fullness() {
			fullest = m
		}
	}
	g := gauges[fullest.ID]
	var p *problem.Problem
	switch {
	case f.Etcd.Alarmed(cluster.AlarmNoSpace):
		p = problem.New(problem.QuotaExceeded, "the database has reached its quota of %s, and etcd refuses writes", Size(g.Quota))
	case g.Fullness() >= cluster.LowQuota:
		p = problem.New(problem.QuotaLow, "the database has passed %.0f%% of its quota of %s", 100*cluster.LowQuota, Size(g.Quota))
	default:
		return nil
	}
	p = p.Because(fmt.Sprintf("on %s it takes %s (%.0f%%), of which %s are in use", fullest.Name, Size(g.DBSize), 100*g.Fullness(), Size(g.DBInUse)))
	// Advice from the smallest quota would lower the others.
	var largest, largestDB int64
	for _, other := range gauges {
		largest = max(largest, other.Quota)
		largestDB = max(largestDB, other.DBSize)
	}
	if largest > g.Quota && float64(largestDB) < cluster.LowQuota*float64(largest) {
		return p.Hintf("raise it on %s with `etcd-arg: quota-backend-bytes=%d`, as on other members, and restart that node; "+
			"the supervisor clears the alarm by itself", fullest.Name, largest)
	}
	return p.Hintf("delete the keys that you do not need, if any, and run `supervisor compact`; or %s", RaiseQuota(largest, largestDB))
}

// RaiseQuota is the advice that gives a database of this size room.
func RaiseQuota(quota, size int64) string {
	return fmt.Sprintf("set `etcd-arg: quota-backend-bytes=%d` on every node and restart them in turn, "+
		"after which the supervisor clears any alarm by itself", RoomyQuota(quota, size))
}

// RoomyQuota doubles a quota until a database of this size takes at most two thirds
// of it. Members differ a little in size, and yet must all be given the same figure.
func RoomyQuota(quota, size int64) int64 {
	roomy := 2 * max(quota, 1)
	for size > roomy/3*2 {
		roomy *= 2
	}
	return roomy
}

func corruption(f Facts, gauges map[cluster.ID]cluster.EtcdGauges) *problem.Problem {
	if !f.Etcd.Alarmed(cluster.AlarmCorrupt) {
		return nil
	}
	const effect = "etcd refuses reads and writes"
	members, c := f.Etcd.Members, cluster.Compare(f.Etcd.Members, gauges)
	var hashes []string
	comparing := false
	for _, m := range members {
		if g, serves := gauges[m.ID]; g.Digest != (cluster.Digest{}) {
			hashes = append(hashes, fmt.Sprintf("%s has hash %08x at revision %d", m.Name, g.Digest.Hash, g.Digest.To))
		} else {
			comparing = comparing || serves
		}
	}
	slices.Sort(hashes)
	cause, odd := strings.Join(append([]string{"etcd has raised its CORRUPT alarm"}, hashes...), "; "), c.Odd
	if len(odd) == 0 && !c.Split && !comparing && f.Etcd.Quorum {
		odd = members.Where(func(m cluster.Member) bool {
			_, serves := gauges[m.ID]
			// Its own digest may have cleared the member that etcd blames.
			return slices.Contains(f.Etcd.Alarms, cluster.Alarm{Kind: cluster.AlarmCorrupt, Member: m.ID}) && (c.Alike || !serves)
		})
	}
	var names []string
	for _, m := range odd {
		names = append(names, m.Name)
	}
	switch {
	case len(odd) > 0:
		p := problem.New(problem.DataDamaged, "the data of %s differs from that of the other members, and %s", strings.Join(names, " and "), effect).Because(cause).
			Hintf("run `supervisor rejoin --force` on %s, or `supervisor member remove %s --force` here and then `supervisor rejoin` there; the alarm clears with that. Nothing is wiped before", names[0], names[0])
		p.Member = names[0]
		return p
	case c.Split:
		return problem.New(problem.DataDamaged, "the members' data differs with no majority to say whose is right, and %s", effect).Because(cause).
			Hintf("take `supervisor snapshot save` on each and decide; then run `supervisor rejoin --force` on the others, or `supervisor snapshot restore`")
	}
	return problem.New(problem.DataDamaged, "the members' data differs, and %s; their hashes are being compared", effect).Because(cause).
		Hintf("bring up every member; this problem then names the odd one")
}

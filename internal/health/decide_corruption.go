package health

import (
	"fmt"
	"slices"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// corruptionProblem explains etcd's CORRUPT alarm, which means that the members' data differs.
//
// The alarm names a member, but etcd blames whoever differs from the leader, even if the leader is
// the damaged one. An operator who then rebuilt that member would spread the damage. So the members
// compare hashes of their data, and the majority decides whom the hint names.
func corruptionProblem(f Facts, gauges map[cluster.ID]cluster.EtcdGauges) *problem.Problem {
	if !f.Etcd.Alarmed(cluster.AlarmCorrupt) {
		return nil
	}
	comparison := cluster.Compare(f.Etcd.Members, gauges)
	suspects := suspectMembers(f, gauges, comparison)

	var found *problem.Problem
	switch {
	case len(suspects) > 0:
		found = membersDiffer(suspects)
	case comparison.Split:
		found = problem.New(problem.DataDamaged,
			"the members' data differs, no majority of them has the same data, and etcd refuses reads and writes").
			Hintf("run `supervisor snapshot save` on each member, and decide whose data to keep. " +
				"Then run `supervisor rejoin --force` on the other members, or run `supervisor snapshot restore`")
	default:
		found = problem.New(problem.DataDamaged,
			"the members' data differs, and etcd refuses reads and writes; their hashes are being compared").
			Hintf("make sure that every member runs. This problem then names the member whose data differs")
	}
	return found.Because(describeHashes(f.Etcd.Members, gauges))
}

// suspectMembers returns the members whose data is taken to be wrong. It falls back on etcd's alarm
// only if the hashes show no difference, and no more hashes are to come.
func suspectMembers(f Facts, gauges map[cluster.ID]cluster.EtcdGauges, comparison cluster.Comparison) cluster.Members {
	if len(comparison.Odd) > 0 {
		return comparison.Odd
	}
	if comparison.Split || !f.Etcd.Quorum || hashIsAwaited(f.Etcd.Members, gauges) {
		return nil
	}
	return f.Etcd.Members.Where(func(member cluster.Member) bool {
		blamed := slices.Contains(f.Etcd.Alarms, cluster.Alarm{Kind: cluster.AlarmCorrupt, Member: member.ID})
		// While some voter's hash is missing, a member that has given its own is not blamed: the
		// damaged one may be the missing voter. If all hashes are equal, the alarm is all there is.
		_, gaveHash := gauges[member.ID]
		return blamed && (comparison.Alike || !gaveHash)
	})
}

// hashIsAwaited reports whether a member serves, and has not computed its hash yet. Only the members
// that serve have gauges.
func hashIsAwaited(members cluster.Members, gauges map[cluster.ID]cluster.EtcdGauges) bool {
	return slices.ContainsFunc(members, func(member cluster.Member) bool {
		its, serves := gauges[member.ID]
		return serves && its.Digest == cluster.Digest{}
	})
}

func membersDiffer(suspects cluster.Members) *problem.Problem {
	var names []string
	for _, member := range suspects {
		names = append(names, member.Name)
	}
	found := problem.New(problem.DataDamaged,
		"the data of %s differs from that of the other members, and etcd refuses reads and writes",
		strings.Join(names, " and ")).
		Hintf("run `supervisor rejoin --force` on %[1]s. Or run `supervisor member remove %[1]s --force` on this node, "+
			"and then `supervisor rejoin` on %[1]s. Either clears the alarm. Until then, no data is deleted", names[0])
	found.Member = names[0]
	return found
}

func describeHashes(members cluster.Members, gauges map[cluster.ID]cluster.EtcdGauges) string {
	var hashes []string
	for _, member := range members {
		digest := gauges[member.ID].Digest
		if digest != (cluster.Digest{}) {
			hashes = append(hashes, fmt.Sprintf("%s has hash %08x at revision %d", member.Name, digest.Hash, digest.To))
		}
	}
	slices.Sort(hashes)
	return strings.Join(slices.Concat([]string{"etcd has raised its CORRUPT alarm"}, hashes), "; ")
}

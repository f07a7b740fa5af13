package cluster

// Digest is the hash of a store's history between two revisions.
type Digest struct {
	From int64  `json:"from"`
	To   int64  `json:"to"`
	Hash uint32 `json:"hash"`
}

// Comparison is what the members' digests show. etcd's alarm cannot be taken at
// its word: its periodic check blames whoever differs from the leader, and
// rebuilding that member from a damaged leader would spread the damage.
type Comparison struct {
	// Odd are the members that differ from a majority of the voters.
	Odd Members
	// Split means that they differ, and no majority agrees.
	Split bool
	// Alike means that every voter has the same digest.
	Alike bool
}

// Compare compares the digests of those members that have caught up.
func Compare(members Members, gauges map[ID]EtcdGauges) (c Comparison) {
	known := members.Where(func(m Member) bool { return gauges[m.ID].Digest != Digest{} })
	voters, heard := len(members.Voters()), len(known.Voters())
	for _, m := range known {
		odd := known.Where(func(other Member) bool { return gauges[other.ID].Digest != gauges[m.ID].Digest })
		if heard-len(odd.Voters()) >= Quorum(voters) {
			return Comparison{Odd: odd, Alike: len(odd) == 0 && heard == voters}
		}
	}
	return Comparison{Split: heard == voters}
}

// Fullness is the share of its quota that a database takes.
func (g EtcdGauges) Fullness() float64 {
	if g.Quota == 0 {
		return 0
	}
	return float64(g.DBSize) / float64(g.Quota)
}

// LowQuota is the Fullness from which a database is reported, and defragmented
// for a smaller gain.
const LowQuota = 0.8

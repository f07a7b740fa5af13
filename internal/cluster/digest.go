package cluster

// Digest is the hash of a store's history between two revisions.
type Digest struct {
	From int64  `json:"from"`
	To   int64  `json:"to"`
	Hash uint32 `json:"hash"`
}

// Comparison is what the members' digests show.
//
// etcd's own alarm cannot be taken at its word. Its periodic check blames whoever differs
// from the leader, and rebuilding that member from a damaged leader would spread the damage.
type Comparison struct {
	// Odd are the members that differ from a majority of the voters.
	Odd Members
	// Split means that every voter has a digest, and no majority agrees.
	Split bool
	// Alike means that every voter has a digest, and no member differs.
	Alike bool
}

// Compare compares the digests of those members that have one.
func Compare(members Members, gauges map[ID]EtcdGauges) Comparison {
	digestOf := func(m Member) Digest { return gauges[m.ID].Digest }
	known := members.Where(func(m Member) bool { return digestOf(m) != Digest{} })
	voters := len(members.Voters())
	allVotersKnown := len(known.Voters()) == voters

	for _, candidate := range known {
		odd := known.Where(func(m Member) bool { return digestOf(m) != digestOf(candidate) })
		agreeing := len(known.Voters()) - len(odd.Voters())
		if agreeing >= Quorum(voters) {
			return Comparison{Odd: odd, Alike: allVotersKnown && len(odd) == 0}
		}
	}
	return Comparison{Split: allVotersKnown}
}

package sim

// This file has the clients' writes, including those that never commit.
//
// A leader that is cut off goes on appending writes until it notices. The others elect a
// new leader, and commit different writes at the same indexes. Only the entries' terms
// then tell the two logs apart, and that is why a cluster.Position has a term.
//
// The model raises the term of entries only at such an election. At any other, every log
// is a prefix of the longest, so lengths alone compare them. It also drops uncommitted
// writes as soon as their holder catches up, where raft may still commit them.

// write commits a client's write in every group that can.
func (w *world) write() {
	for _, g := range w.groups {
		if w.hasQuorum(g) {
			w.commit(g, g.now())
		}
	}
}

// isolate cuts a machine off from all others. If it leads, it first takes so many
// writes that no other member gets.
func (w *world) isolate(m *machine, writes int) {
	m.side = isolatedSide
	w.tell(m, "is cut off")
	e := m.etcd()
	if e == nil || e != e.data.group.leader || w.hasQuorum(e.data.group) {
		return
	}
	g := e.data.group
	g.diverged = true
	e.data.uncommitted += writes
	e.data.uncommittedTerm = uint64(len(g.termStarts))
	w.tell(m, "takes %d writes that it cannot commit", writes)
}

// beginEntryTerm gives a new leader's entries a higher term, if the last leader has
// uncommitted ones at the same indexes.
func (g *raftGroup) beginEntryTerm() {
	if g.diverged {
		g.termStarts = append(g.termStarts, g.lastIndex()+1)
		g.diverged = false
	}
}

// entryTerm returns the term of a committed entry.
func (g *raftGroup) entryTerm(index int) uint64 {
	var term uint64
	for _, start := range g.termStarts {
		if index >= start {
			term++
		}
	}
	return term
}

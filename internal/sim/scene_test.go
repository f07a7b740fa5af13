package sim

import (
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
)

// scene is where a fault happens: to a victim and, if it needs one, a second machine.
// Both are drawn at random, and may be the same.
type scene struct {
	w      *world
	victim *machine
	other  *machine
}

// The conditions come first. Most keep an ordinary schedule within what a cluster can
// survive without a recovery.

func (s scene) always() bool { return true }

func (s scene) twoMachines() bool { return s.victim != s.other }

func (s scene) runsEtcd() bool { return s.victim.etcd() != nil }

func (s scene) isMember() bool { return s.victim.isMember() }

func (s scene) hasCluster() bool { return s.w.currentGroup() != nil }

func (s scene) hasQuorum() bool { return s.hasCluster() && s.w.hasQuorum(s.w.currentGroup()) }

func (s scene) hasLateRequest() bool { return s.other.p != nil && len(s.w.late) > 0 }

// hasClusterAndNoCopy guards the faults after which the rules could not tell a copy
// from its original.
func (s scene) hasClusterAndNoCopy() bool { return s.hasCluster() && s.w.copy == nil }

func (s scene) canSwap() bool { return s.hasClusterAndNoCopy() && !s.other.destroyed }

func (s scene) canRemove() bool { return s.hasClusterAndNoCopy() && s.other.p != nil }

func (s scene) canLeave() bool { return s.hasClusterAndNoCopy() && s.isMember() }

// canPurge allows a member, and a node that has left or was removed.
func (s scene) canPurge() bool {
	stateFile := s.victim.disk.stateFile
	removed := stateFile != nil && stateFile.Phase == cluster.PhaseRemoved
	return s.hasClusterAndNoCopy() && (s.isMember() || removed)
}

func (s scene) knowsItIsReplaced() bool {
	stateFile := s.victim.disk.stateFile
	return s.victim.p != nil && stateFile != nil && stateFile.History.Replaces(stateFile.ClusterID)
}

// canLoseDisk reports whether a quorum of voters keeps sound data without the victim.
// That stays true whichever learners are promoted meanwhile.
func (s scene) canLoseDisk() bool {
	if !s.hasClusterAndNoCopy() || s.w.currentGroup().pending != nil {
		return false
	}
	voters := s.w.currentGroup().now().members.Voters()
	intact := voters.Where(func(voter cluster.Member) bool {
		return slices.ContainsFunc(s.w.machines, func(m *machine) bool {
			d := m.disk.data
			return m != s.victim && d != nil && d.memberID == voter.ID && d.intact()
		})
	})
	return len(intact) >= cluster.Quorum(len(voters))
}

func (s scene) canLoseDiskBeforeRecovery() bool { return s.w.recovered == nil && s.canLoseDisk() }

// canReplace leaves room for a copy.
func (s scene) canReplace() bool { return len(s.w.machines) < maxMachines-1 && s.canLoseDisk() }

func (s scene) canLoseData() bool { return s.victim.disk.data != nil && s.canLoseDisk() }

// canLoseStateFile needs sound data, from which the node derives the file again.
func (s scene) canLoseStateFile() bool {
	return s.isMember() && s.w.copy == nil && !s.victim.disk.data.corrupt
}

// canCorrupt spares a node that has rebuilt before, since the second time needs an operator.
func (s scene) canCorrupt() bool {
	stateFile := s.victim.disk.stateFile
	return stateFile != nil && stateFile.RebuiltAt.IsZero() && s.canLoseData()
}

// canRollBack needs a follower, because only its leader can notice the rollback.
func (s scene) canRollBack() bool {
	if !s.victim.followsLeader() {
		return false
	}
	e := s.victim.etcd()
	hasEntriesToLose := e.data.group.matched[e.data.memberID] > 2
	return e.follows != e && hasEntriesToLose && s.canLoseData()
}

func (s scene) canClone() bool {
	return s.isMember() && s.w.copy == nil && s.victim.followsLeader() && s.victim.disk.data.intact()
}

// nobodyIsBusy keeps two recoveries from running at once, which would make rival clusters.
func (s scene) nobodyIsBusy() bool { return !slices.ContainsFunc(s.w.machines, (*machine).busy) }

// The rest are the faults themselves.

func (s scene) crash() { s.w.crash(s.victim) }

func (s scene) exitEtcd() { s.victim.p.exited(cluster.ExitEnvironment) }

func (s scene) toggleMisconfigured() {
	s.victim.misconfigured = !s.victim.misconfigured
	s.w.tell(s.victim, "has a setting on which etcd crashes: %v", s.victim.misconfigured)
}

func (s scene) toggleSlow() {
	s.victim.slow = !s.victim.slow
	s.w.tell(s.victim, "is slow: %v", s.victim.slow)
}

func (s scene) replaceMachine() {
	s.w.wipe(s.victim)
	s.victim.destroyed = true
	s.w.serversStale = true
	replacement := s.w.add(s.w.nextName())
	replacement.settings.Servers = s.w.otherURLs(replacement)
}

func (s scene) changeSide() { s.w.changeSide(s.victim) }

func (s scene) cutLink() {
	s.victim.blindTo = s.other
	s.w.tell(s.victim, "cannot reach %s", s.other.name)
}

func (s scene) repairNetworkAndDisks() {
	s.w.tell(s.victim, "all partitions and full disks end")
	for _, m := range s.w.machines {
		m.reconnect()
		m.diskFull = false
	}
}

func (s scene) move() { s.w.move(s.victim) }

func (s scene) moveAll() {
	for _, m := range s.w.machines {
		s.w.move(m)
	}
}

func (s scene) swapAddresses() { s.w.swapAddresses(s.victim, s.other) }

func (s scene) deliverLate() {
	request := s.w.late[s.w.rand.IntN(len(s.w.late))]
	s.w.deliverLate(s.other, request)
}

func (s scene) toggleDiskFull() {
	s.victim.diskFull = !s.victim.diskFull
	s.w.tell(s.victim, "has a full disk: %v", s.victim.diskFull)
}

func (s scene) wipe() { s.w.wipe(s.victim) }

func (s scene) loseData() {
	s.w.crash(s.victim)
	s.w.tell(s.victim, "loses etcd/")
	s.victim.disk.data = nil
}

func (s scene) loseStateFile() {
	s.w.crash(s.victim)
	s.w.tell(s.victim, "loses state.json")
	s.victim.disk.stateFile = nil
	s.victim.banned = false // Only the state file made it stay out.
}

func (s scene) loseDataAndStateFile() {
	s.loseData()
	s.loseStateFile()
}

func (s scene) corrupt() {
	s.w.tell(s.victim, "is corrupted")
	s.victim.disk.data.corrupt = true
}

// rollBack takes away the last entry that the leader knows the victim to have.
func (s scene) rollBack() {
	s.w.crash(s.victim)
	s.w.tell(s.victim, "is rolled back")
	d := s.victim.disk.data
	d.index = d.group.matched[d.memberID] - 1
	d.rolledBack = true
	// It is restarted at once, so that the same leader is there to notice.
	s.w.start(s.victim)
}

func (s scene) clone() { s.w.clone(s.victim) }

func (s scene) deleteRecords() {
	g := s.w.currentGroup()
	s.w.tell(s.victim, "a client deletes the records")
	s.w.recordsLost = true
	s.w.commit(g, withRecords(*g.now(), nil))
}

func (s scene) toggleNoSpace() {
	g := s.w.currentGroup()
	g.noSpace = !g.noSpace
	s.w.recordsLost = true
	s.w.tell(s.victim, "the database is full: %v", g.noSpace)
}

func (s scene) removeMember() {
	s.w.removeMember(s.other, s.victim)
	s.w.serversStale = true
}

func (s scene) leave() {
	s.w.command(s.victim, joinflow.IntentLeave)
	s.w.serversStale = true
}

func (s scene) purge() {
	s.w.command(s.victim, joinflow.IntentPurge)
	s.w.serversStale = true
}

func (s scene) rejoin() { s.w.command(s.victim, joinflow.IntentRejoin) }

// isolateLeader often gives the leader more writes than the others go on to commit, so
// that its log is the longest and still lacks acknowledged writes.
func (s scene) isolateLeader() {
	const mostWrites = 12
	leader := s.w.currentGroup().leader
	s.w.isolate(leader.p.m, 1+s.w.rand.IntN(mostWrites))
}

func (s scene) forceQuorum() {
	replayRounds := s.w.oneOf(0, 0, 1, 3)
	s.w.beginForcing(s.victim, replayRounds)
}

func (s scene) restoreSnapshot() { s.w.restore(s.victim) }

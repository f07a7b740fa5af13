package sim

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// The store schedules run the leader's chores (compaction, defragmentation, alarms and the hand-over) beside joins,
// removals and crashes. A failure prints its seed, and this tells its story:
//
//	go test ./internal/sim -run StoreChores -seed 1234

const (
	// schedulesPerStoreSchedule keeps these longer schedules to a small part of the simulator's time.
	schedulesPerStoreSchedule = 25
	// leastStoreSchedules is enough to reach every one of storePaths several times.
	leastStoreSchedules = 200
	faultyStoreRounds   = 60
)

// What the store schedules must reach to prove anything.
const (
	reachedCompaction        = "the leader compacts a full database"
	reachedRoutine           = "a member is defragmented while there is no alarm"
	reachedFullWithVoterDown = "a full member is defragmented while a voter is down"
	reachedHandOver          = "the leader hands over to be defragmented"
	reachedRoom              = "NOSPACE is cleared"
	reachedBlame             = "CORRUPT is moved to the odd member"
	reachedUnassign          = "CORRUPT is made nobody's before a removal"
	reachedSound             = "the last CORRUPT alarm is cleared"
	reachedJoinMeanwhile     = "a node is admitted during a defragmentation"
	reachedRemovalMeanwhile  = "a dead voter is removed during a defragmentation"
	reachedCommand           = "an operator has a member defragmented"
)

var storePaths = []string{
	reachedCompaction, reachedRoutine, reachedFullWithVoterDown, reachedHandOver, reachedRoom, reachedBlame,
	reachedUnassign, reachedSound, reachedJoinMeanwhile, reachedRemovalMeanwhile, reachedCommand,
}

func TestStoreChores(t *testing.T) {
	if *onlySeed != 0 {
		w := playStore(*onlySeed, true)
		t.Log(strings.Join(w.story, "\n"), "\n", w.exemption)
		if w.violation != "" {
			t.Fatal(w.violation)
		}
		return
	}
	count := max(leastStoreSchedules, *schedules/schedulesPerStoreSchedule)
	results := &tally{violations: map[string]uint64{}, exemptions: map[string]int{}, reached: map[string]int{}}
	for seed := uint64(1); seed <= count; seed++ {
		results.add(seed, playStore(seed, false))
	}
	for violation, seed := range results.violations {
		t.Errorf("-seed %d: %s", seed, violation)
	}
	if results.exempt > count/schedulesPerExemption {
		t.Errorf("too many schedules were cut short to prove much: %v", results.exemptions)
	}
	for _, path := range storePaths {
		t.Logf("%6d of %d schedules reached: %s", results.reached[path], count, path)
		if results.reached[path] == 0 {
			t.Errorf("no schedule reached: %s", path)
		}
	}
}

func TestAStoreSeedAlwaysTellsTheSameStory(t *testing.T) {
	for seed := range uint64(10) {
		if !slices.Equal(playStore(seed, true).story, playStore(seed, true).story) {
			t.Fatalf("seed %d does not repeat", seed)
		}
	}
}

// playStore forms a cluster, disturbs it while clients fill its database, and then lets it come to rest.
func playStore(seed uint64, telling bool) *world {
	w := newWorld(seed, telling)
	w.define(w.oneOf(3, 3, 3, 4, 5), byInitialServers)
	for _, m := range w.machines {
		w.start(m)
	}
	w.converge()
	if w.over() {
		return w
	}

	s := newStore(w)
	s.faultsEndAt = w.tick + faultyStoreRounds
	w.faulty = true
	for w.tick < s.faultsEndAt && !w.over() {
		s.round()
	}
	w.heal()
	s.comeToRest()
	return w
}

// round is a round of the world in which the store loops run too. A defragmentation lasts for some rounds, which it
// runs from inside its call. So all else goes on while the call is under way, and yet there is only one goroutine.
func (s *store) round() {
	w := s.w
	for _, m := range w.machines {
		if !w.strikes(restartIsLate) {
			w.start(m)
		}
		s.adopt(m.p)
		w.helpBackIn(m)
	}
	w.round()
	if w.tick < s.faultsEndAt && !w.over() {
		s.disturb()
	}
	for _, m := range w.machines {
		s.runStoreLoop(m.p)
	}
}

func (s *store) passRounds(count int) {
	for i := 0; i < count && !s.w.over(); i++ {
		s.round()
	}
}

// runStoreLoop is one pass of Runner.Run, unless the process is still inside the last one.
func (s *store) runStoreLoop(p *process) {
	if p == nil || s.inStoreLoop[p] || s.w.over() {
		return
	}
	s.inStoreLoop[p] = true
	defer delete(s.inStoreLoop, p)
	if !p.leader.WatchStore() {
		return
	}
	if failure := p.leader.DoChores(context.Background()); failure != nil {
		s.w.tell(p.m, "a chore fails: %s", failure.Message)
	}
}

func (s *store) disturb() {
	const (
		chanceOfWrites = 0.6
		chanceOfFault  = 0.3
	)
	if s.w.chance(chanceOfWrites) {
		s.write(int64(s.w.oneOf(1, 5, 20)))
	}
	if !s.w.chance(chanceOfFault) {
		return
	}
	s.w.injectOneOf([]fault{
		{"crash", 4, scene.always, scene.crash},
		{"a disk is wiped", 4, scene.canLoseDisk, scene.wipe},
		{"a machine changes sides in a partition", 1, scene.always, scene.changeSide},
		{"all partitions and full disks end", 4, scene.always, scene.repairNetworkAndDisks},
		{"member remove", 6, scene.canRemove, scene.removeMember},
		{"etcd's own compactor runs", 8, scene.hasQuorum, func(scene) { s.compacted = s.revision }},
		{"a member's data differs", 1, s.canDamage, s.damage},
		{"defrag", 4, s.canCommandDefrag, s.commandDefrag},
	})
}

// canCommandDefrag leaves out a node that is waiting for a defragmentation. It would make the request wait too, and
// with it the only goroutine.
func (s *store) canCommandDefrag(at scene) bool {
	if !at.hasQuorum() || !at.victim.isMember() {
		return false
	}
	_, waiting := s.ordered[s.group.leader.p]
	return !waiting && !s.defragmenting[s.group.leader]
}

func (s *store) commandDefrag(at scene) {
	req := wire.DefragmentRequest{Member: at.victim.disk.data.memberID, Actor: "operator"}
	done, err := s.group.leader.p.leader.Serve(context.Background(), req)
	s.w.tell(at.victim, "defrag: %+v, %v", done, err)
	if err == nil && !done.AskAgain {
		s.w.reached[reachedCommand] = true
	}
}

// comeToRest demands that, without faults, the leader ends every alarm and frees the space. The operator only removes
// a member whose data differs.
func (s *store) comeToRest() {
	w := s.w
	for range roundsToConverge {
		s.round()
		if w.over() || s.whyNotAtRest() == "" {
			return
		}
		if damaged := s.damagedVoter(); damaged != nil && w.hasQuorum(s.group) {
			w.removeMember(s.group.leader.p.m, damaged)
		}
	}
	w.broken("no convergence: %s", s.whyNotAtRest())
}

func (s *store) whyNotAtRest() string {
	if why := s.w.whyNotConverged(); why != "" {
		return why
	}
	if len(s.alarms) > 0 {
		return "the alarm " + string(s.alarms[0].Kind) + " is still on"
	}
	for _, m := range s.w.machines {
		gauges := s.gauges(m.disk.data)
		if gauges.DBSize > 2*gauges.DBInUse {
			return "a database is still more than half empty"
		}
	}
	return ""
}

// The rules. Like the others, they look at the world as it is, and not at what the leader believes.

// serving returns the voters whose clients are served.
func (s *store) serving(voters cluster.Members) cluster.Members {
	return voters.Where(func(voter cluster.Member) bool {
		return slices.ContainsFunc(s.w.machines, func(m *machine) bool {
			e := m.etcd()
			return e != nil && e.data.memberID == voter.ID && e.ready && e.p.canRead() && !s.defragmenting[e]
		})
	})
}

// checkOrder judges the moment at which a leader has a member defragmented.
func (s *store) checkOrder(by *process, member cluster.ID) {
	w := s.w
	if _, second := s.ordered[by]; second {
		w.broken("S11: a leader has two members defragmented at once")
	}
	// A leader cannot know of a member that it cannot reach, and a full database does not wait for one.
	for _, m := range w.machines {
		if e := m.etcd(); e != nil && s.defragmenting[e] && e.data.listed() && !w.cut(by.m, m) {
			w.broken("S11: a member is defragmented while another is")
		}
	}

	voters := s.group.now().members.Voters()
	serving := s.serving(voters)
	switch {
	case len(serving) < len(voters) && !s.alarmed(cluster.AlarmNoSpace):
		w.broken("S11: a member is defragmented while a voter is down")
	case len(serving) < len(voters):
		w.reached[reachedFullWithVoterDown] = true
	case len(s.alarms) == 0:
		w.reached[reachedRoutine] = true
	}
	if member == by.etcd.data.memberID && len(serving) == len(voters) && len(voters) > 1 {
		w.broken("the leader is defragmented without handing over")
	}
}

// checkChange judges a membership change by what the leader has ordered and has not seen the end of.
func (s *store) checkChange(by *process, change cluster.Change) {
	w := s.w
	promised, meanwhile := s.ordered[by]
	switch change.Kind {
	case cluster.ChangeAdd:
		w.reached[reachedJoinMeanwhile] = w.reached[reachedJoinMeanwhile] || meanwhile
	case cluster.ChangeRemove:
		if meanwhile && !change.Member.Learner {
			s.checkRemovalBeside(promised, change.Member)
		}
	case cluster.ChangeHandOver:
		if s.pausedBy != by {
			w.broken("the leader hands over without pausing the clients")
		}
		if meanwhile && change.Member.ID == promised {
			w.broken("S11: the leader hands over to the member that it has ordered to defragment")
		}
		if w.serving == nil {
			w.reached[reachedHandOver] = true
		}
	case cluster.ChangePromote, cluster.ChangeAddress:
	}
	s.pausedBy = nil
}

func (s *store) checkRemovalBeside(promised cluster.ID, removed cluster.Member) {
	if len(s.serving(cluster.Members{removed})) == 0 {
		s.w.reached[reachedRemovalMeanwhile] = true
		return
	}
	remaining := s.group.now().members.Voters().Without(removed.ID)
	if len(s.serving(remaining.Without(promised))) < cluster.Quorum(len(remaining)) {
		s.w.broken("S11: a voter that serves is removed, and the rest need one that is being defragmented")
	}
}

func (s *store) checkCompaction(revision int64) {
	s.w.reached[reachedCompaction] = true
	if s.w.now.Sub(s.writtenAt[revision]) < retention {
		s.w.broken("history is compacted before its retention has passed")
	}
}

// excuseDamagedSoleVoter ends a schedule in which the operator has removed every sound voter. The damaged member is
// then the majority, and no hash can show that it is the odd one.
func (s *store) excuseDamagedSoleVoter() {
	if s.damagedVoter() != nil && len(s.group.now().members.Voters()) == 1 {
		s.w.undecidable("the only voter left has damaged data")
	}
}

func (s *store) checkRaised(alarm cluster.Alarm) {
	damaged := s.damagedVoter()
	switch {
	case alarm.Member == 0:
		s.w.reached[reachedUnassign] = s.w.reached[reachedUnassign] || s.w.serving != nil
	case damaged == nil || damaged.disk.data.memberID != alarm.Member:
		s.w.broken("a sound member is blamed")
	default:
		s.w.reached[reachedBlame] = true
	}
}

// checkCleared judges the state after an alarm was cleared.
func (s *store) checkCleared(by *process, alarm cluster.Alarm) {
	if alarm.Kind == cluster.AlarmNoSpace {
		s.w.reached[reachedRoom] = true
		if s.group.now().members.Has(alarm.Member) && s.gauges(by.etcd.data).DBSize >= quota {
			s.w.broken("NOSPACE is cleared while the leader's database is full")
		}
		return
	}
	if s.alarmed(cluster.AlarmCorrupt) {
		return
	}
	s.w.reached[reachedSound] = true
	if s.damagedVoter() != nil {
		s.w.broken("the last CORRUPT alarm is cleared while a voter's data differs")
	}
}

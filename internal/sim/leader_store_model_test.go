package sim

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// The sizes of the model's database, in bytes.
const (
	quota            = 1000e6
	liveBytes        = 100e6
	bytesPerRevision = 10e6
)

// store is the model of the database and its alarms. Every member has the same content at once. Only the size of the
// file differs between them, and one member's data may be damaged.
type store struct {
	w     *world
	group *raftGroup
	// faultsEndAt is a tick.
	faultsEndAt int

	revision  int64
	compacted int64
	writtenAt map[int64]time.Time
	alarms    []cluster.Alarm
	files     map[*data]*dbFile
	// damaged is the data whose hash differs from the others', if any.
	damaged *data

	// ordered has, for each leader that is waiting for a defragmentation, the member that got the order.
	ordered map[*process]cluster.ID
	// defragmenting has the etcds that are at it, and serve nobody.
	defragmenting map[*etcd]bool
	// pausedBy is the process that has paused the clients since the last membership change.
	pausedBy *process

	// adopted has the processes whose leader runs on this model.
	adopted     map[*process]bool
	inStoreLoop map[*process]bool
}

// dbFile is one member's database file. It grows with the content, and shrinks only by a defragmentation.
type dbFile struct {
	size int64
	// defragmented says whether that has happened, and packedAt is the compacted revision at that time.
	defragmented bool
	packedAt     int64
}

func newStore(w *world) *store {
	return &store{
		w:             w,
		group:         w.currentGroup(),
		writtenAt:     map[int64]time.Time{},
		files:         map[*data]*dbFile{},
		ordered:       map[*process]cluster.ID{},
		defragmenting: map[*etcd]bool{},
		adopted:       map[*process]bool{},
		inStoreLoop:   map[*process]bool{},
	}
}

// adopt gives a new process a leader that runs on this model.
func (s *store) adopt(p *process) {
	if p != nil && !s.adopted[p] {
		s.adopted[p] = true
		p.leader = p.newLeaderWith(etcdWithStore{p, s}, peersWithStore{p, s})
	}
}

func (s *store) inUse() int64 { return liveBytes + (s.revision-s.compacted)*bytesPerRevision }

func (s *store) file(d *data) *dbFile {
	if s.files[d] == nil {
		s.files[d] = &dbFile{size: s.inUse()}
	}
	return s.files[d]
}

func (s *store) gauges(d *data) cluster.EtcdGauges {
	file := s.file(d)
	gauges := cluster.EtcdGauges{
		Revision:  s.revision,
		Compacted: s.compacted,
		DBSize:    file.size,
		DBInUse:   s.inUse(),
		Quota:     quota,
		Packed:    file.defragmented && file.packedAt == s.compacted,
	}
	if s.alarmed(cluster.AlarmCorrupt) {
		gauges.Digest = cluster.Digest{To: 1, Hash: 1}
		if d == s.damaged {
			gauges.Digest.Hash = 2
		}
	}
	return gauges
}

func (s *store) alarmed(kind cluster.AlarmKind) bool {
	return cluster.EtcdStatus{Alarms: s.alarms}.Alarmed(kind)
}

func (s *store) setAlarm(alarm cluster.Alarm, on bool) {
	// The list is copied, since the leader may be looking at the old one.
	s.alarms = slices.DeleteFunc(slices.Clone(s.alarms), func(other cluster.Alarm) bool { return other == alarm })
	if on {
		s.alarms = append(s.alarms, alarm)
	}
	s.group.noSpace = s.alarmed(cluster.AlarmNoSpace)
	s.w.recordsLost = s.w.recordsLost || s.group.noSpace
}

// write adds revisions, unless an alarm refuses them. A member whose file reaches the quota raises NOSPACE.
func (s *store) write(revisions int64) {
	if len(s.alarms) > 0 || !s.w.hasQuorum(s.group) {
		return
	}
	s.revision += revisions
	s.writtenAt[s.revision] = s.w.now
	for _, m := range s.w.machines {
		if m.disk.data == nil {
			continue
		}
		file := s.file(m.disk.data)
		file.size = max(file.size, s.inUse())
		if file.size >= quota && m.followsLeader() && !s.alarmed(cluster.AlarmNoSpace) {
			s.w.tell(m, "raises NOSPACE")
			s.setAlarm(cluster.Alarm{Kind: cluster.AlarmNoSpace, Member: m.disk.data.memberID}, true)
		}
	}
}

// canDamage allows it once, and only while a majority can show which member is the odd one.
func (s *store) canDamage(scene) bool {
	members := s.group.now().members
	allServe := len(s.serving(members.Voters())) == len(s.w.machines)
	return s.damaged == nil && allServe && s.group.pending == nil
}

// damage makes one member's data differ. etcd's alarm may name any member.
func (s *store) damage(at scene) {
	s.w.tell(at.victim, "has data that differs, and etcd blames %s", at.other.name)
	s.damaged = at.victim.disk.data
	s.setAlarm(cluster.Alarm{Kind: cluster.AlarmCorrupt, Member: at.other.disk.data.memberID}, true)
}

// damagedVoter returns the machine that is still a member with the damaged data, if any.
func (s *store) damagedVoter() *machine {
	for _, m := range s.w.machines {
		if s.damaged != nil && m.disk.data == s.damaged && s.damaged.listed() {
			return m
		}
	}
	return nil
}

// etcdWithStore is a process's etcd, with the database.
type etcdWithStore struct {
	*process
	s *store
}

func (e etcdWithStore) withStore(status cluster.EtcdStatus) cluster.EtcdStatus {
	if e.etcd == nil {
		return status
	}
	status.EtcdGauges = e.s.gauges(e.etcd.data)
	status.Alarms = e.s.alarms
	if e.s.defragmenting[e.etcd] {
		status.Defragmenting = true
		status.Quorum = false
	}
	return status
}

func (e etcdWithStore) Status() cluster.EtcdStatus { return e.withStore(e.process.Status()) }

func (e etcdWithStore) View(ctx context.Context, about cluster.ID) (cluster.View, error) {
	if e.s.defragmenting[e.etcd] {
		return cluster.View{}, errTimeout
	}
	view, err := e.process.View(ctx, about)
	view.EtcdStatus = e.withStore(view.EtcdStatus)
	return view, err
}

func (e etcdWithStore) Change(ctx context.Context, change cluster.Change) error {
	if !e.dead {
		e.s.checkChange(e.process, change)
	}
	return e.process.Change(ctx, change)
}

// commit does something that needs a quorum.
func (e etcdWithStore) commit(do func()) error {
	return e.callEtcd(func() error {
		if _, err := e.current(); err != nil {
			return err
		}
		do()
		return nil
	})
}

func (e etcdWithStore) Compact(_ context.Context, revision int64) error {
	return e.commit(func() {
		e.w.tell(e.m, "compacts up to revision %d", revision)
		e.s.checkCompaction(revision)
		e.s.compacted = max(e.s.compacted, revision)
	})
}

func (e etcdWithStore) SetAlarm(_ context.Context, alarm cluster.Alarm, on bool) error {
	return e.commit(func() {
		e.w.tell(e.m, "sets the alarm %s of member %s: %t", alarm.Kind, alarm.Member, on)
		e.s.setAlarm(alarm, on)
		e.s.excuseDamagedSoleVoter()
		if on {
			e.s.checkRaised(alarm)
		} else {
			e.s.checkCleared(e.process, alarm)
		}
	})
}

func (e etcdWithStore) Defragment(context.Context) (cluster.EtcdGauges, error) {
	s := e.s
	child := e.etcd
	if !child.running() || s.defragmenting[child] {
		return cluster.EtcdGauges{}, errTimeout
	}
	onAnothersOrder := slices.Contains(slices.Collect(maps.Values(s.ordered)), child.data.memberID)
	if !onAnothersOrder {
		s.checkOrder(e.process, child.data.memberID)
	}

	e.w.tell(e.m, "is being defragmented")
	s.defragmenting[child] = true
	s.passRounds(e.w.oneOf(1, 2, 6))
	delete(s.defragmenting, child)
	if !child.running() {
		return cluster.EtcdGauges{}, errCrashed
	}
	e.w.tell(e.m, "has been defragmented")
	*s.file(child.data) = dbFile{size: s.inUse(), defragmented: true, packedAt: s.compacted}
	return s.gauges(child.data), nil
}

// peersWithStore are the other supervisors, whose replies tell of their databases.
type peersWithStore struct {
	*process
	s *store
}

func (p peersWithStore) withStore(result wire.ProbeResult) wire.ProbeResult {
	other := p.reach(result.URL)
	if !result.Answered() || other == nil || other.etcd == nil {
		return result
	}
	result.Gauges = p.s.gauges(other.etcd.data)
	if p.s.defragmenting[other.etcd] {
		result.Confirmed = false
		result.Node.Etcd.Defragmenting = true
		result.Node.Etcd.Quorum = false
	}
	return result
}

func (p peersWithStore) PeerView() wire.PeerView {
	view := p.process.PeerView()
	view.Probes = slices.Clone(view.Probes)
	for i := range view.Probes {
		view.Probes[i] = p.withStore(view.Probes[i])
	}
	return view
}

func (p peersWithStore) PingAll(ctx context.Context, pings map[string]wire.Ping) map[string]wire.ProbeResult {
	results := p.process.PingAll(ctx, pings)
	for url, result := range results {
		results[url] = p.withStore(result)
	}
	return results
}

func (p peersWithStore) PauseVoters(context.Context) { p.s.pausedBy = p.process }

// Defragment passes on the leader's order. The member may go on serving for a while, as it does when it waits for a
// compaction to end. In that time only the leader's promise says that it is about to stop.
func (p peersWithStore) Defragment(
	ctx context.Context, url string, req wire.DefragmentRequest,
) (wire.Defragmented, error) {
	member := p.reach(url)
	if !p.trusts(member) {
		return wire.Defragmented{}, errTimeout
	}
	p.s.checkOrder(p.process, req.Member)
	p.w.tell(p.m, "orders %s to defragment", member.m.name)
	p.s.ordered[p.process] = req.Member
	defer delete(p.s.ordered, p.process)

	p.s.passRounds(p.w.oneOf(0, 2, 6))
	return member.leader.Serve(ctx, req)
}

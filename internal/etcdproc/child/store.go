package child

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func (m *member) gauges() cluster.EtcdGauges {
	applied, kv, be := m.server.AppliedIndex(), m.server.KV(), m.server.Backend()
	g := cluster.EtcdGauges{
		Applied: applied, Revision: kv.Rev(), Compacted: max(0, kv.FirstRev()), DBSize: be.Size(), DBInUse: be.SizeInUse(),
		Quota: effectiveQuota(m.server.Cfg.QuotaBackendBytes),
	}
	g.Packed = m.packedAt.Load() > g.Compacted
	if digest := m.digest.Load(); digest != nil {
		g.Digest = *digest
	}
	return g
}

func (m *member) alarms() (alarms []cluster.Alarm) {
	for _, a := range m.server.Alarms() {
		alarms = append(alarms, cluster.Alarm{Kind: cluster.AlarmKind(a.GetAlarm().String()), Member: cluster.ID(a.GetMemberID())})
	}
	slices.SortFunc(alarms, func(a, b cluster.Alarm) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Member, b.Member))
	})
	return alarms
}

// tend keeps the figures true that etcd does not.
func (m *member) tend(ctx context.Context) {
	for settled := m.finishedCompaction(); sleep(ctx, time.Second); {
		if finished := m.finishedCompaction(); finished != settled {
			settled = finished
			m.settle()
		}
		known := m.digest.Load()
		if !(cluster.EtcdStatus{Alarms: m.alarms()}).Alarmed(cluster.AlarmCorrupt) {
			m.digest.Store(nil)
		} else if known == nil || known.To != m.server.KV().Rev() {
			if h, _, err := m.server.KV().HashStorage().HashByRev(0); err == nil {
				m.digest.Store(&cluster.Digest{From: h.CompactRevision, To: h.Revision, Hash: h.Hash})
			}
		}
	}
}

// finishedCompaction is the revision before which the history has left the file.
func (m *member) finishedCompaction() (revision int64) {
	m.useBackend(func() {
		tx := m.server.Backend().ReadTx()
		tx.RLock()
		defer tx.RUnlock()
		revision, _ = mvcc.UnsafeReadFinishedCompact(tx)
	})
	return revision
}

// settle makes the pages that a compaction has freed count as free, which bbolt
// does only two commits later: never, in a store that takes no writes.
func (m *member) settle() {
	m.useBackend(func() {
		be := m.server.Backend()
		for range 3 {
			tx := be.BatchTx()
			tx.LockOutsideApply()
			tx.UnsafeCreateBucket(schema.Meta) // It exists, so this changes nothing.
			tx.Unlock()
			be.ForceCommit()
		}
	})
}

// useBackend calls use unless the backend is about to close.
func (m *member) useBackend(use func()) {
	m.sampling.Lock()
	defer m.sampling.Unlock()
	select {
	case <-m.server.StoppingNotify():
	default:
		use()
	}
}

func (m *member) compact(ctx context.Context, revision int64) (None, error) {
	_, err := m.server.Compact(m.root(ctx), &pb.CompactionRequest{Revision: revision, Physical: true})
	if errors.Is(err, mvcc.ErrCompacted) {
		err = nil
	}
	m.sample(nil)
	return None{}, err
}

func (m *member) defragment(ctx context.Context, _ None) (cluster.EtcdGauges, error) {
	// A compaction that is still under way would leave its garbage in the new file.
	compacted := max(0, m.server.KV().FirstRev())
	for m.finishedCompaction() < compacted {
		if !sleep(ctx, 20*time.Millisecond) {
			return cluster.EtcdGauges{}, ctx.Err()
		}
	}
	if !m.file.TryLock() {
		return cluster.EtcdGauges{}, errors.New("a snapshot or a defragmentation is in progress there")
	}
	defer m.file.Unlock()
	end := m.out.defragmenting()
	defer end()
	err := m.server.Defragment()
	if err == nil {
		m.packedAt.Store(compacted + 1)
	}
	return m.sample(nil).EtcdGauges, err
}

func (m *member) alarm(ctx context.Context, change AlarmChange) (None, error) {
	alarm := pb.AlarmType(pb.AlarmType_value[string(change.Kind)])
	if alarm == pb.AlarmType_NONE { // etcd would do nothing, and report success.
		return None{}, fmt.Errorf("unknown alarm %q", change.Kind)
	}
	request := &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: uint64(change.Member), Alarm: alarm}
	if change.On {
		request.Action = pb.AlarmRequest_ACTIVATE
	}
	_, err := m.server.Alarm(m.root(ctx), request)
	m.sample(nil)
	return None{}, err
}

// snapshot needs no quorum: a survivor's copy is worth having.
func (m *member) snapshot(w http.ResponseWriter, _ *http.Request) {
	m.file.RLock()
	defer m.file.RUnlock()
	snapshot, hash := m.server.Backend().Snapshot(), sha256.New()
	defer func() { _ = snapshot.Close() }()
	w.Header().Set("Connection", "close") // The deadline must not meet a later call.
	w.Header().Set("Content-Length", strconv.FormatInt(snapshot.Size()+sha256.Size, 10))
	if _, err := snapshot.WriteTo(io.MultiWriter(impatient{w}, hash)); err == nil {
		_, _ = w.Write(hash.Sum(nil))
	}
}

// impatient gives up on a reader that has stalled. While a snapshot is open no
// freed page is used again, and the database would grow up to its quota.
type impatient struct{ http.ResponseWriter }

func (w impatient) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(time.Minute))
	return w.ResponseWriter.Write(p)
}

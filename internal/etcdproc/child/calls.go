package child

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
)

// serve answers the parent. A call ends when the parent hangs up.
func (m *member) serve(socket net.Listener) {
	_ = (&http.Server{Handler: m.handler(), ReadHeaderTimeout: time.Minute}).Serve(socket)
}

func (m *member) handler() http.Handler {
	const post = http.MethodPost + " "
	mux := http.NewServeMux()
	mux.Handle(post+PathView, call(m.view))
	mux.Handle(post+PathChange, call(m.change))
	mux.Handle(post+PathRecord, call(m.record))
	mux.Handle(post+PathForget, call(m.forget))
	mux.Handle(post+PathMetrics, call(metrics))
	mux.Handle(post+PathPause, call(m.pause))
	mux.Handle(post+PathCompact, call(m.compact))
	mux.Handle(post+PathDefragment, call(m.defragment))
	mux.Handle(post+PathAlarm, call(m.alarm))
	mux.HandleFunc(post+PathSnapshot, m.snapshot)
	mux.Handle(post+PathRoutes, call(func(_ context.Context, routes Routes) (None, error) {
		m.router.set(routes)
		return None{}, nil
	}))
	return mux
}

// decodeStrictly refuses a field that it does not know. Parent and child are the
// same binary, so such a field is a mistake, and must not pass for done.
func decodeStrictly(from io.Reader, into any) error {
	decoder := json.NewDecoder(from)
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

func call[In, Out any](do func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		err := decodeStrictly(r.Body, &in)
		if err == nil {
			out, err = do(r.Context(), in)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_ = json.NewEncoder(w).Encode(out)
	}
}

func metrics(context.Context, None) (string, error) {
	// Gather returns what it could along with its errors.
	families, _ := prometheus.DefaultGatherer.Gather()
	var text strings.Builder
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			return "", err
		}
	}
	return text.String(), nil
}

func (m *member) view(ctx context.Context, about cluster.ID) (cluster.View, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err := m.confirm(ctx)
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return cluster.View{}, err // A caller that has hung up proves nothing.
	}
	if err == nil {
		// A member that came and went between two samples has left no trace in the list.
		m.useBackend(m.readRemoved)
	}
	status := m.noteRead(err)
	if err != nil {
		return cluster.View{}, err
	}
	if !status.Quorum {
		return cluster.View{}, errNoLeader
	}
	status.Records = m.withRecordOf(about, status.Records)
	return cluster.View{EtcdStatus: status, Spent: m.server.IsIDRemoved(uint64(about))}, nil
}

// root keeps in-process calls working after `auth enable`.
func (m *member) root(ctx context.Context) context.Context { return m.server.AuthStore().WithRoot(ctx) }

func (m *member) change(ctx context.Context, c cluster.Change) (None, error) {
	if !m.isReady() { // See republish.
		return None{}, errors.New("etcd is not ready yet")
	}
	// A follower would forward the proposal to a leader whose list may be
	// another than the one on which this change was judged safe.
	now := m.raft.Status()
	if now.Lead != now.ID || now.GetTerm() != c.Term || !RosterOf(m.server.Cluster().Members(), nil).SameInRaft(c.Basis) {
		return None{}, errors.New("the leader or the member list changed meanwhile")
	}
	// The ID is the joiner's own random draw. etcd's would hash the URL and the
	// second, so that a repeated add could not be told from a new one.
	entry := membership.Member{
		ID:             types.ID(c.Member.ID),
		RaftAttributes: membership.RaftAttributes{PeerURLs: []string{c.Member.PeerURL}, IsLearner: true},
		Attributes:     membership.Attributes{Name: c.Member.Name},
	}
	var err error
	switch c.Kind {
	case cluster.ChangeAdd:
		if _, err = m.server.AddMember(m.root(ctx), entry); err == nil {
			go m.welcome(context.WithoutCancel(ctx), c.Member.ID)
		}
	case cluster.ChangePromote:
		_, err = m.server.PromoteMember(m.root(ctx), uint64(entry.ID))
	case cluster.ChangeAddress:
		entry.IsLearner = c.Member.Learner // etcd stores this along with the URL.
		_, err = m.server.UpdateMember(m.root(ctx), entry)
	case cluster.ChangeRemove:
		_, err = m.server.RemoveMember(m.root(ctx), uint64(entry.ID))
	case cluster.ChangeHandOver:
		err = m.handOver(ctx, c.Member.ID)
	default:
		err = fmt.Errorf("unknown change %q", c.Kind)
	}
	return None{}, err
}

// handOver is etcd's MoveLeader without its 100 ms poll.
func (m *member) handOver(ctx context.Context, heir cluster.ID) error {
	self := uint64(m.server.MemberID())
	_, _ = m.pause(ctx, None{})
	m.raft.TransferLeadership(ctx, self, uint64(heir))
	for lead := self; lead == self || lead == 0; lead = m.server.Lead() {
		if m.transport.ActiveSince(types.ID(heir)).IsZero() {
			return fmt.Errorf("hand leadership to %s: it has gone", heir)
		}
		if !sleep(ctx, 2*time.Millisecond) {
			return fmt.Errorf("hand leadership to %s: %w", heir, ctx.Err())
		}
	}
	m.sample(nil)
	return nil
}

// bestFollower returns the answering voter with the longest log, if this member
// leads and has one.
func (m *member) bestFollower() (best cluster.ID) {
	status := m.raft.Status()
	var longest uint64
	for id, p := range status.Progress {
		if id == status.ID || p.IsLearner || m.transport.ActiveSince(types.ID(id)).IsZero() {
			continue
		}
		score := 2 * p.Match
		if p.RecentActive {
			score++
		}
		if score > longest {
			best, longest = cluster.ID(id), score
		}
	}
	return best
}

func (m *member) record(ctx context.Context, r cluster.MemberRecord) (None, error) {
	key := etcdfile.RecordKey(r.MemberID)
	value, err := json.Marshal(r)
	if err != nil {
		return None{}, err
	}
	// The leader would find such a record missing, and write it again without end.
	if _, readable := etcdfile.ParseRecord(key, value); !readable {
		return None{}, fmt.Errorf("the record of member %s is not valid", r.MemberID)
	}
	_, err = m.server.Put(m.root(ctx), &pb.PutRequest{Key: key, Value: value})
	return None{}, err
}

func (m *member) forget(ctx context.Context, id cluster.ID) (None, error) {
	if id == 0 {
		return None{}, errors.New("the call names no member")
	}
	_, err := m.server.DeleteRange(m.root(ctx), &pb.DeleteRangeRequest{Key: etcdfile.RecordKey(id)})
	return None{}, err
}

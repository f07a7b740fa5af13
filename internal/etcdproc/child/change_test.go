package child

import (
	"errors"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestAChangeIsCheckedAndEveryMemberEntersAsALearner(t *testing.T) {
	s := newServer(t, newSpec(t, true), slowClock).start()
	joiner := cluster.Member{ID: 7, Endpoints: cluster.Endpoints{PeerURL: "https://" + unusedAddress()}}
	add := cluster.Change{Kind: cluster.ChangeAdd, Member: joiner}
	if err := s.change(t.Context(), add); err == nil || errors.Is(err, errBasisChanged) {
		t.Fatalf("before etcd is ready: %v", err)
	}
	elect(t, s)
	add.Term = s.raftStatus().GetTerm()
	add.Basis = s.members()
	unknown := add
	unknown.Kind = "other"
	if s.change(t.Context(), unknown) == nil {
		t.Error("an unknown change passed for done")
	}

	must(t, s.change(t.Context(), add))
	if added := s.server.Cluster().Member(7); added == nil || !added.IsLearner {
		t.Errorf("the new member is %+v", added)
	}
	if err := s.change(t.Context(), add); !errors.Is(err, errBasisChanged) {
		t.Errorf("the same change again: %v", err)
	}
}

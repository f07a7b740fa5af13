package child

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestMovedMembersCannotBeUpdatedWithoutQuorum(t *testing.T) {
	moved := func() Spec {
		spec := newSpec(t, true)
		spec.PeerListen = unusedAddress()
		return spec
	}
	first, second := startTwoVoters(t, moved(), moved())
	routes := Routes{first.id(): "https://" + first.spec.PeerListen, second.id(): "https://" + second.spec.PeerListen}
	update := etcdMember(cluster.Member{ID: second.id(), Endpoints: cluster.Endpoints{PeerURL: routes[second.id()]}})
	if _, err := first.server.UpdateMember(within(t, aMoment), update); err == nil || first.isConnected(second.id()) {
		t.Fatal("etcd takes a new address without a quorum, so the router is not needed")
	}

	first.router.set(routes)
	second.router.set(routes)
	elect(t, first, second)
	_, err := first.server.UpdateMember(t.Context(), update)
	must(t, err)
}

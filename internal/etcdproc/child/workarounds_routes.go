package child

import (
	"sync"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// router points raft's transport at members that have moved, until the member list catches up.
//
// etcd learns a new address only from a committed change of the list (applyConfChange in etcdserver/server.go). Once
// most members have moved, none can reach the quorum which that needs. Editing the stored list instead would let
// members disagree on whether a later change is valid.
type router struct {
	list      api.Cluster
	transport rafthttp.Transporter

	// mu guards the fields below.
	mu     sync.Mutex
	routes Routes
	// redirected are the members for which the transport has another URL than the list.
	redirected map[types.ID]bool
}

func newRouter(list api.Cluster, transport rafthttp.Transporter) *router {
	return &router{list: list, transport: transport, redirected: map[types.ID]bool{}}
}

// set replaces all routes.
func (r *router) set(routes Routes) {
	r.mu.Lock()
	r.routes = routes
	r.mu.Unlock()
	r.apply()
}

// apply must be repeated, because etcd resets the transport when it receives a database or a change of address.
func (r *router) apply() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.routes) == 0 && len(r.redirected) == 0 {
		return
	}
	for _, listed := range r.list.Members() {
		route, hasRoute := r.routes[cluster.ID(listed.ID)]
		// The transport panics on a URL that it cannot parse.
		if hasRoute && cluster.CheckURL(route) == nil {
			r.transport.UpdatePeer(listed.ID, []string{route})
			r.redirected[listed.ID] = true
		} else if r.redirected[listed.ID] {
			r.transport.UpdatePeer(listed.ID, listed.PeerURLs)
			delete(r.redirected, listed.ID)
		}
	}
}

package child

import (
	"sync"

	"go.etcd.io/etcd/client/pkg/v3/types"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// router points raft's transport at members that have moved, until the member
// list catches up. Editing the stored list instead would let members disagree
// on whether a later change is valid.
type router struct {
	m      *member
	mu     sync.Mutex
	routes Routes
	// bent are the members whose transport differs from the list.
	bent map[types.ID]bool
}

func newRouter(m *member, routes Routes) *router {
	r := &router{m: m, bent: map[types.ID]bool{}}
	r.set(routes)
	return r
}

func (r *router) set(routes Routes) {
	r.mu.Lock()
	r.routes = routes
	r.mu.Unlock()
	r.apply()
}

// apply is repeated, because a snapshot or an update resets the transport.
func (r *router) apply() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.routes) == 0 && len(r.bent) == 0 {
		return
	}
	for _, other := range r.m.server.Cluster().Members() {
		if route, ok := r.routes[cluster.ID(other.ID)]; ok && cluster.CheckURL(route) == nil {
			r.m.transport.UpdatePeer(other.ID, []string{route})
			r.bent[other.ID] = true
		} else if r.bent[other.ID] {
			r.m.transport.UpdatePeer(other.ID, other.PeerURLs)
			delete(r.bent, other.ID)
		}
	}
}

package httpapi

import (
	"net/http"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func (a *API) defragmentAll(w http.ResponseWriter, r *http.Request) error {
	return withProgress(w, r, func(report snapshot.Report) (api.DefragmentedAll, error) {
		return a.Store.DefragmentAll(r.Context(), actorOf(r), report)
	})
}

func (a *API) compactAll(w http.ResponseWriter, r *http.Request) error {
	return withProgress(w, r, func(report snapshot.Report) (api.Compacted, error) {
		return a.Store.CompactAll(r.Context(), actorOf(r), report)
	})
}

// defragment serves another supervisor's request about one member.
func (a *API) defragment(w http.ResponseWriter, r *http.Request) error {
	req, err := readJSON[wire.DefragmentRequest](r)
	if err != nil {
		return err
	}
	done, err := a.Store.Serve(r.Context(), req)
	if err != nil {
		return err
	}
	return writeJSON(w, done)
}

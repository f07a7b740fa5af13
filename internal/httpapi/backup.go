package httpapi

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"github.com/go-chi/chi/v5"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Recoveries plans and carries out `snapshot restore` and `force-quorum`.
type Recoveries interface {
	Status(context.Context) wire.RecoveryStatus
	// Plan restores the source or, if that is nil, forces a quorum.
	Plan(ctx context.Context, source *snapshot.Source, token tlsutil.Token, actor string) (api.RecoveryPlan, error)
	Carry(ctx context.Context, id, actor string, report snapshot.Report) (api.Recovered, error)
	Withdraw(id string)
}

func (a *API) recoveryStatus(w http.ResponseWriter, r *http.Request) error {
	return writeJSON(w, http.StatusOK, a.Recoveries.Status(r.Context()))
}

func (a *API) plan(w http.ResponseWriter, r *http.Request) error {
	p, err := snapshot.ReadPreamble(r.Body)
	if err != nil {
		return err
	}
	token, _ := tlsutil.ParseToken(p.Token)
	plan, err := a.Recoveries.Plan(r.Context(), p.Source, token, actorOf(r))
	if err != nil {
		_, _ = io.Copy(io.Discard, r.Body) // Else the sender would see a broken pipe, not the reason.
		return err
	}
	return writeJSON(w, http.StatusOK, plan)
}

func (a *API) carry(w http.ResponseWriter, r *http.Request) error {
	return withProgress(w, r, func(report snapshot.Report) (api.Recovered, error) {
		return a.Recoveries.Carry(r.Context(), chi.URLParam(r, "plan"), actorOf(r), report)
	})
}

func (a *API) withdraw(w http.ResponseWriter, r *http.Request) error {
	a.Recoveries.Withdraw(chi.URLParam(r, "plan"))
	return writeJSON(w, http.StatusOK, struct{}{})
}

func (a *API) listSnapshots(w http.ResponseWriter, r *http.Request) error {
	listing, err := a.Snapshots.List(r.Context())
	if err != nil {
		return snapshot.Failed("list the snapshots", err)
	}
	return writeJSON(w, http.StatusOK, listing)
}

// saveSnapshot takes the object to save to, which only a local caller may name.
func (a *API) saveSnapshot(local bool) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		object := ""
		if local {
			object = r.URL.Query().Get("location")
		}
		return withProgress(w, r, func(report snapshot.Report) (snapshot.Saved, error) {
			return a.Snapshots.Save(r.Context(), object, actorOf(r), report)
		})
	}
}

// streamSnapshot lets a command write where the daemon's sandbox cannot.
func (a *API) streamSnapshot(w http.ResponseWriter, r *http.Request) error {
	live, err := a.Snapshots.Open(r.Context())
	if err != nil {
		return err
	}
	defer func() { _ = live.Close() }()
	w.Header().Set("Content-Length", strconv.FormatInt(live.Size, 10))
	w.Header().Set(api.ClusterHeader, live.ClusterID.String())
	if _, err := io.Copy(w, live); err == nil {
		logging.Audit(a.log, "snapshot-save", actorOf(r), r.URL.Query().Get("location"), logging.Done).Msg("handed a snapshot to a command")
	}
	return nil
}

// streamObject lets a command use the daemon's S3 settings and credentials.
func (a *API) streamObject(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	source, err := snapshot.OpenS3(r.Context(), a.Snapshots.Settings.Snapshots.S3, query.Get("location"), query.Get("keys") != "false")
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	if json.NewEncoder(w).Encode(snapshot.Preamble{Source: &source}) == nil {
		_, _ = io.Copy(w, source) // The reader knows the size, and so notices a break.
	}
	return nil
}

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

func (a *API) defragment(w http.ResponseWriter, r *http.Request) error {
	req, err := readJSON[wire.DefragmentRequest](r)
	if err != nil {
		return err
	}
	done, err := a.Store.Serve(r.Context(), req)
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, done)
}

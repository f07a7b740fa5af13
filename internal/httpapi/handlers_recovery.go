package httpapi

import (
	"io"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

func (a *API) recoveryStatus(w http.ResponseWriter, r *http.Request) error {
	return writeJSON(w, a.Recoveries.Status(r.Context()))
}

// planRecovery reads one line of JSON and, for a restore, the snapshot after it.
func (a *API) planRecovery(w http.ResponseWriter, r *http.Request) error {
	preamble, err := snapshot.ReadPreamble(r.Body)
	if err != nil {
		return err
	}
	token, _ := tlsutil.ParseToken(preamble.Token) // The command may have no token.
	plan, err := a.Recoveries.Plan(r.Context(), preamble.Source, token, actorOf(r))
	if err != nil {
		// Unless the rest of the snapshot is read, the sender sees a broken pipe and not the reason.
		_, _ = io.Copy(io.Discard, r.Body)
		return err
	}
	return writeJSON(w, plan)
}

func (a *API) carryOutRecovery(w http.ResponseWriter, r *http.Request) error {
	return withProgress(w, r, func(report snapshot.Report) (api.Recovered, error) {
		return a.Recoveries.Carry(r.Context(), chi.URLParam(r, "plan"), actorOf(r), report)
	})
}

func (a *API) withdrawRecovery(w http.ResponseWriter, r *http.Request) error {
	a.Recoveries.Withdraw(chi.URLParam(r, "plan"))
	return writeJSON(w, struct{}{})
}

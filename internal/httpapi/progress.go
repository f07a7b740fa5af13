package httpapi

import (
	"encoding/json"
	"net/http"
	"sync"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
)

func withProgress[T any](w http.ResponseWriter, r *http.Request, do func(snapshot.Report) (T, error)) error {
	if r.Header.Get("Accept") != api.ProgressType {
		result, err := do(func(api.Progress) {})
		if err != nil {
			return err
		}
		return writeJSON(w, http.StatusOK, result)
	}
	w.Header().Set("Content-Type", api.ProgressType)
	var mu sync.Mutex // An upload reports from its transport's goroutine, even after its end.
	ended := false
	send := func(u api.Update[T]) {
		mu.Lock()
		defer mu.Unlock()
		if !ended && json.NewEncoder(w).Encode(u) == nil {
			_ = http.NewResponseController(w).Flush()
		}
		ended = ended || u.Progress == nil
	}
	if result, err := do(func(p api.Progress) { send(api.Update[T]{Progress: &p}) }); err != nil {
		send(api.Update[T]{Failure: AsFailure(err)})
	} else {
		send(api.Update[T]{Result: &result})
	}
	return nil
}

package httpapi

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
)

// progressType is what a caller accepts to be told how a long job is going.
const progressType = "application/x-ndjson"

// update is one line of such a reply. The last has a result or a failure.
type update[T any] struct {
	Progress *api.Progress `json:"progress,omitempty"`
	Result   *T            `json:"result,omitempty"`
	Failure  *api.Failure  `json:"failure,omitempty"`
}

func withProgress[T any](w http.ResponseWriter, r *http.Request, do func(snapshot.Report) (T, error)) error {
	if r.Header.Get("Accept") != progressType {
		result, err := do(func(api.Progress) {})
		if err != nil {
			return err
		}
		return writeJSON(w, http.StatusOK, result)
	}
	w.Header().Set("Content-Type", progressType)
	var mu sync.Mutex // An upload reports from its transport's goroutine, even after its end.
	ended := false
	send := func(u update[T]) {
		mu.Lock()
		defer mu.Unlock()
		if !ended && json.NewEncoder(w).Encode(u) == nil {
			_ = http.NewResponseController(w).Flush()
		}
		ended = ended || u.Progress == nil
	}
	if result, err := do(func(p api.Progress) { send(update[T]{Progress: &p}) }); err != nil {
		send(update[T]{Failure: AsFailure(err)})
	} else {
		send(update[T]{Result: &result})
	}
	return nil
}

func readProgress[T any](body io.Reader, report snapshot.Report) (none T, _ error) {
	for decoder := json.NewDecoder(body); ; {
		var u update[T]
		switch err := decoder.Decode(&u); {
		case err != nil:
			return none, fmt.Errorf("the supervisor went away before it answered: %w", err)
		case u.Failure != nil:
			return none, u.Failure
		case u.Result != nil:
			return *u.Result, nil
		case u.Progress != nil:
			report(*u.Progress)
		}
	}
}

package httpapi

import (
	"encoding/json"
	"net/http"
	"sync"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
)

// withProgress runs long work. A caller that accepts api.ProgressType gets a line of JSON for each report, and a last
// one with the result or the failure. Any other caller gets an ordinary reply at the end.
func withProgress[Out any](w http.ResponseWriter, r *http.Request, work func(snapshot.Report) (Out, error)) error {
	if r.Header.Get("Accept") != api.ProgressType {
		result, err := work(func(api.Progress) {})
		if err != nil {
			return err
		}
		return writeJSON(w, result)
	}

	w.Header().Set("Content-Type", api.ProgressType)
	stream := &progressStream[Out]{w: w}
	result, err := work(func(progress api.Progress) { stream.send(api.Update[Out]{Progress: &progress}) })
	last := api.Update[Out]{Result: &result}
	if err != nil {
		last = api.Update[Out]{Failure: AsFailure(err)}
	}
	stream.send(last)
	return nil
}

// progressStream writes updates until one of them is the last. It needs a lock because an upload reports from its
// transport's goroutine, and may do so even after the handler has returned.
type progressStream[Out any] struct {
	mu    sync.Mutex
	w     http.ResponseWriter
	ended bool
}

func (s *progressStream[Out]) send(update api.Update[Out]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	s.ended = update.Progress == nil
	if err := json.NewEncoder(s.w).Encode(update); err == nil {
		_ = http.NewResponseController(s.w).Flush()
	}
}

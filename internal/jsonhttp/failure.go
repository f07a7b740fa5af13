package jsonhttp

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
)

// ErrNotSupervisor means that something answered, but not in the way of a supervisor's API.
var ErrNotSupervisor = errors.New("not a supervisor's API")

// APIFailure is the Client.Refusal for a supervisor's API. It returns the *api.Failure in the body, or else an error
// that wraps ErrNotSupervisor and repeats nothing of the body, which may come from any server.
func APIFailure(status int, body []byte) error {
	failure := new(api.Failure)
	if err := json.Unmarshal(body, failure); err != nil || failure.Reason == "" {
		return fmt.Errorf("%w: it answers %d", ErrNotSupervisor, status)
	}
	return failure
}

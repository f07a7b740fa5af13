package api

import (
	"net/http"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// NewRefusal is the failure of a command that was understood and turned down, so that
// asking again at once would not help. Its status is 409 Conflict, unless the catalogue says
// that the command's target does not exist.
func NewRefusal(p *problem.Problem) *Failure {
	status := p.Reason.HTTPStatus()
	if status != http.StatusNotFound {
		status = http.StatusConflict
	}
	return NewFailure(status, p)
}

package httpapi

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/golden"
)

// A command may meet a daemon of another release, between an upgrade and the restart.
func TestJSONBetweenCommandAndDaemon(t *testing.T) {
	golden.JSON[preamble](t, "preamble")
	golden.JSON[registration](t, "registration")
	golden.JSON[update[struct{}]](t, "update")
}

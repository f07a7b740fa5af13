package peer

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/golden"
)

// Nodes of different releases exchange this.
func TestJSONOfTheProof(t *testing.T) {
	golden.JSON[ProvedHandshake](t, "proved-handshake")
}

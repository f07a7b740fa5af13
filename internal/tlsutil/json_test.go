package tlsutil

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/golden"
)

// The first is pki/authority.json, and the second a line of `cert list`.
func TestJSONOfKeysAndCertificates(t *testing.T) {
	golden.JSON[storedAuthority](t, "authority")
	golden.JSON[Listed](t, "listed")
}

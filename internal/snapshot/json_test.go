package snapshot

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/golden"
)

// The side file is stored; the rest is read by scripts, or by a command of another release.
func TestJSONOfSnapshots(t *testing.T) {
	golden.JSON[sideFile](t, "side-file")
	golden.JSON[Listing](t, "listing")
	golden.JSON[Saved](t, "saved")
	golden.JSON[Verified](t, "verified")
	golden.JSON[Source](t, "source")
	golden.JSON[Preamble](t, "preamble")
}

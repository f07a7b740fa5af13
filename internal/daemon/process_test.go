package daemon

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

func TestAFirstStartWaitsOnlyForItsDisk(t *testing.T) {
	link := filepath.Join(t.TempDir(), "data")
	if err := os.Symlink(filepath.Join(t.TempDir(), "volume"), link); err != nil {
		t.Fatal(err)
	}
	_, lateDisk := open(t.Context(), options{settings: &config.Settings{DataDir: datadir.Dir(link)}})
	if why := whyNoNode(lateDisk); why.Reason != problem.DataDirUnavailable || why.Cause != "" {
		t.Errorf("a late disk is reported as %+v", why)
	}

	for name, c := range map[string]struct {
		err        error
		hasRunNode bool
		waits      bool
	}{
		"a late disk":                    {lateDisk, false, true},
		"a busy port":                    {problem.New(problem.PortInUse, "busy"), false, false},
		"a wrong setting":                {errors.New("wrong"), false, false},
		"anything, after a node has run": {errors.New("wrong"), true, true},
	} {
		if got := waitsOut(c.err, c.hasRunNode); got != c.waits {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

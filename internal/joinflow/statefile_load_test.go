package joinflow

import (
	"fmt"
	"io/fs"
	"syscall"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestOnlyAMissingOrDamagedStateFileIsDerived(t *testing.T) {
	readError := func(errno syscall.Errno) error { return &fs.PathError{Op: "open", Path: "state.json", Err: errno} }
	parseError := func(text string) error {
		_, err := ParseStateFile([]byte(text))
		return fmt.Errorf("state.json: %w", err)
	}
	for name, c := range map[string]struct {
		err  error
		want bool
	}{
		"missing":         {readError(syscall.ENOENT), true},
		"cut short":       {parseError(`{"format":1,`), true},
		"inconsistent":    {parseError(`{"format":1}`), true},
		"not permitted":   {readError(syscall.EACCES), false},
		"a failing disk":  {readError(syscall.EIO), false},
		"a later release": {parseError(`{"format":99}`), false},
	} {
		if got := MayDerive(c.err); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestOnlyANodeWithoutTracesIsNew(t *testing.T) {
	for name, c := range map[string]struct {
		file StateFile
		want bool
	}{
		"a first start":      {StateFile{Phase: cluster.PhaseDiscovering}, true},
		"a used directory":   {StateFile{Phase: cluster.PhaseDiscovering, MustNotFound: true}, false},
		"a founding":         {StateFile{Phase: cluster.PhaseFounding}, false},
		"a member's restart": {StateFile{Phase: cluster.PhaseVoter, MustNotFound: true}, false},
	} {
		if got := c.file.IsNewNode(); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

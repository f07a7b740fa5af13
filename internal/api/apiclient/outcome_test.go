package apiclient

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

func TestWhatAnErrorSaysOfTheDaemon(t *testing.T) {
	refused := api.NewFailure(http.StatusBadRequest, problem.New(problem.BadRequest, "no"))
	for name, c := range map[string]struct {
		err           error
		mayTakeEffect bool
		executor      Executor
	}{
		"it answered":          {nil, false, ByDaemon},
		"it refused":           {refused, false, ByNobody},
		"it is not running":    {fmt.Errorf("%w on /data", ErrNotRunning), false, ByCommand},
		"it may not be called": {fmt.Errorf("call: %w", fs.ErrPermission), false, ByNobody},
		"it went away":         {io.ErrUnexpectedEOF, true, ByNobody},
		"it is slow":           {context.DeadlineExceeded, true, ByNobody},
		"Ctrl-C":               {context.Canceled, true, ByNobody},
	} {
		if got := MayHaveTakenEffect(c.err); got != c.mayTakeEffect {
			t.Errorf("%s: MayHaveTakenEffect is %t", name, got)
		}
		if got := ChooseExecutor(c.err); got != c.executor {
			t.Errorf("%s: the executor is %d, want %d", name, got, c.executor)
		}
	}
}

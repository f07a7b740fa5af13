package etcdfile

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestUnknownJobsAreRefused(t *testing.T) {
	f := newFiles(t)
	for _, j := range []job{{}, {Check: f.database, Examine: f.dir}} {
		if _, err := runInHelper[Contents](t.Context(), j); err == nil || !strings.Contains(err.Error(), "exactly one") {
			t.Errorf("%+v: got %v", j, err)
		}
	}

	helper := exec.Command(os.Args[0], Command)
	helper.Stdin = strings.NewReader(`{"check":"db","repair":true}`)
	if out, err := helper.CombinedOutput(); err == nil || !strings.Contains(string(out), `unknown field "repair"`) {
		t.Errorf("got %v, %s", err, out)
	}
}

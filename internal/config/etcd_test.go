package config

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
)

// The linter sees only direct imports. This sees those through other packages too.
func TestEtcdsServerIsNotLinked(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for dependency := range strings.Lines(string(out)) {
		if strings.HasPrefix(dependency, "go.etcd.io/etcd/server") {
			t.Fatalf("the package depends on %s", dependency)
		}
	}
}

func TestConstantsAgreeWithTheChild(t *testing.T) {
	if minHangTimeout != 2*child.Beat {
		t.Errorf("hang-timeout may be %s, but a live etcd reports every %s", minHangTimeout, child.Beat)
	}
	if etcdHTTPFlag != child.HTTPFlag {
		t.Errorf("faults name %s, but the flag is %s", etcdHTTPFlag, child.HTTPFlag)
	}
}

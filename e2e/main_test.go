// Package e2e tests the real binary, as separate processes on real etcd.
//
// Each test has its own loopback address, uses ports below the ephemeral range,
// waits for conditions and prints the nodes' logs when it fails.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
)

// binary is the supervisor, built with its test hooks.
var binary string

// envBinary hands it to a test process that has executed itself again.
const envBinary = "SUPERVISOR_TEST_BINARY"

func TestMain(m *testing.M) {
	// The tests mostly wait for elections and timers, so more run at once than
	// there are cores. An explicit -parallel still wins.
	_ = flag.Set("test.parallel", "5")
	flag.Parse()
	os.Exit(buildAndRun(m))
}

func buildAndRun(m *testing.M) int {
	binary = os.Getenv(envBinary)
	if binary != "" {
		return run(m)
	}
	dir, err := os.MkdirTemp("", "supervisor-e2e-")
	if err == nil {
		defer os.RemoveAll(dir)
		err = os.Chmod(dir, 0o755)
	}
	binary = filepath.Join(dir, "supervisor")
	args := []string{"build", "-tags", "testhooks", "-o", binary}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	out, buildErr := exec.Command("go", append(args, "../cmd/supervisor")...).CombinedOutput()
	if err != nil || buildErr != nil {
		fmt.Fprintln(os.Stderr, "cannot build the supervisor:", err, buildErr, string(out))
		return 1
	}
	return run(m)
}

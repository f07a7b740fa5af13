//go:build testhooks

package testhook

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

var (
	mu     sync.Mutex
	visits = map[string]int{}
	clock  = os.Getenv(EnvClock)
)

func duration(text string) time.Duration {
	if filepath.IsAbs(text) {
		content, _ := os.ReadFile(text)
		text = string(content)
	}
	d, err := time.ParseDuration(cmp.Or(text, "0"))
	if err != nil {
		panic(err)
	}
	return d
}

// Point marks a place where a crash must be survivable.
func Point(name, moment string) {
	mu.Lock()
	defer mu.Unlock()
	name += ":" + moment
	visits[name]++
	visit := fmt.Sprintf("%s#%d", name, visits[name])
	if path := os.Getenv(EnvTrace); path != "" {
		if f, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
			_, _ = fmt.Fprintln(f, visit)
			_ = f.Close()
		}
	}
	if visit == os.Getenv(EnvFreeze) {
		_ = syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGSTOP)
	}
	if visit == os.Getenv(EnvCrash) {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}

// ClockOffset is by how much the process's clock is to be wrong.
func ClockOffset() time.Duration { return duration(clock) }

// EtcdVersion returns the version to report.
func EtcdVersion(actual string) string { return cmp.Or(os.Getenv(EnvEtcdVersion), actual) }

// DelayLoad marks where the child reads its data.
func DelayLoad() { time.Sleep(duration(os.Getenv(EnvLoadDelay))) }

// Deadlock returns the name of a lock that the child is to take for good, if any.
func Deadlock() string {
	path := os.Getenv(EnvDeadlock)
	name, err := os.ReadFile(path)
	if err != nil {
		return ""
	}
	_ = os.Remove(path) // The next child is spared.
	return string(name)
}

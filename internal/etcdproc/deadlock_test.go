package etcdproc

import (
	"os"
	"os/exec"
	"testing"
	"time"
)

func TestOnlyAStallWithIdleThreadsIsADeadlock(t *testing.T) {
	const never = time.Duration(0)
	// Each letter of a pattern is one second: p is progress, b a stall with a busy
	// thread, and i a stall without one. The pattern repeats for an hour.
	for _, c := range []struct {
		name, pattern string
		defragmenting bool
		want          time.Duration
	}{
		{name: "a deadlock", pattern: "i", want: 30 * time.Second},
		{name: "a deadlock beside a busy log", pattern: "ib", want: 79 * time.Second},
		{name: "a stalled disk", pattern: "b", want: never},
		{name: "a slow disk with pauses", pattern: "bbbbbbbbbi", want: never},
		{name: "short stalls", pattern: "iiiiiiiiiiiiiiiiiiiip", want: never},
		{name: "a defragmentation that waits", pattern: "i", defragmenting: true, want: 15 * time.Minute},
	} {
		var watch deadlockWatch
		got := never
		for second := 0; second < 3600 && got == never; second++ {
			letter := c.pattern[second%len(c.pattern)]
			watch.look(time.Second, letter != 'p', letter == 'b')
			if watch.overdue(30*time.Second, c.defragmenting) {
				got = time.Duration(second+1) * time.Second
			}
		}
		if got != c.want {
			t.Errorf("%s is killed after %s, want %s", c.name, got, c.want)
		}
	}
}

func TestBusyThreadsAreSeen(t *testing.T) {
	if !isBusy(os.Getpid()) {
		t.Error("the process that asks is not busy")
	}
	sleeper := exec.CommandContext(t.Context(), "sleep", "60")
	if err := sleeper.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = sleeper.Wait() })
	for deadline := time.Now().Add(30 * time.Second); isBusy(sleeper.Process.Pid); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("a sleeping process is busy")
		}
	}
}

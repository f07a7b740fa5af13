package e2e

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

func (s *site) waitGone(pid int) {
	s.Helper()
	s.eventually(fmt.Sprint("process ", pid, " to end"), func() error {
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil && !strings.Contains(string(stat), ") Z") {
			return errors.New("it is still there")
		}
		return nil
	})
}

func TestDeadChildIsRestartedAndIsNotDamage(t *testing.T) {
	s := newSite(t)
	a, b, c := s.form3(20)
	id := c.record().MemberID
	for range 4 {
		s.waitGone(c.signalChild(syscall.SIGKILL))
		s.waitFormed(a, b, c)
	}
	c.wantSame(id)
	wantKeys(20, c)
	if n := c.countLog("etcd stopped", "signal: killed"); n == 0 || n == 4 {
		t.Fatalf("four kills in a row are logged %d times", n)
	}
}

func TestHungChildIsKilled(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 20, "--hang-timeout", "4s")[0]
	s.waitGone(a.signalChild(syscall.SIGSTOP))
	a.waitLog("answered nothing for 4s")
	wantKeys(20, a)
}

func TestSlowStartIsNotAHang(t *testing.T) {
	s := newSite(t)
	a := s.founder("--hang-timeout", "3s").startWith(testhook.EnvLoadDelay + "=7s")
	a.waitFailure(problem.EtcdStarting)
	if a.waitVoter().countLog("etcd stopped") > 0 {
		t.Fatal("a child that was loading was killed")
	}
}

func TestKilledSupervisorLeavesNoOrphan(t *testing.T) {
	s := newSite(t)
	a := s.form(1, 0)[0]
	// A frozen child cannot notice its pipe closing.
	for _, signal := range []syscall.Signal{syscall.SIGCONT, syscall.SIGSTOP} {
		pid := a.signalChild(signal)
		a.Kill()
		s.waitGone(pid)
		a.start().waitVoter()
	}
}

func TestChildGetsNoSecretAndNoProxy(t *testing.T) {
	s := newSite(t)
	proxies := []string{"HTTPS_PROXY=http://" + s.ip + ":29001", "all_proxy=http://" + s.ip + ":29001"}
	a := s.founder("--token", secret).startWith(proxies...).waitVoter()
	given := s.read(fmt.Sprintf("/proc/%d/environ", a.ChildPID())) + s.read(fmt.Sprintf("/proc/%d/cmdline", a.ChildPID()))
	if strings.Contains(given, secret) || strings.Contains(given, ":29001") {
		t.Fatalf("the child has %q", given)
	}
}

// In a cluster that takes no writes, nothing else would move the applied index of
// a member that has received the database, and etcd would never let it publish.
func TestJoinAndCatchUpOnALongIdleLog(t *testing.T) {
	s := newSite(t)
	nodes := s.formEqual(3, 0)
	a, behind := nodes[0], nodes[2].stop()
	a.fill(5500)
	for range 3 {
		d := s.joiner("d", a).start().waitVoter()
		s.want(d.cli("leave", "--yes"), 0)
		d.Kill()
	}
	wantKeys(5500, behind.start().waitVoter())
}

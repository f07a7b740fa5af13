package e2e

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// logToFullPipe gives the node a log that takes no more until reader is read.
func (n *node) logToFullPipe() (reader *os.File) {
	n.Helper()
	reader, writer, err := os.Pipe()
	n.must(err)
	n.Cleanup(func() { _ = errors.Join(reader.Close(), writer.Close()) })
	size, err := unix.FcntlInt(writer.Fd(), unix.F_GETPIPE_SZ, 0)
	n.must(err)
	_, err = writer.WriteString(strings.Repeat("\n", size))
	n.must(err)
	n.Log = writer
	return reader
}

// wantEtcdRestarted kills the node's etcd, and waits for another to serve.
func (n *node) wantEtcdRestarted() {
	n.Helper()
	killed := n.signalChild(syscall.SIGKILL)
	n.eventually("a new etcd", func() error {
		if pid := n.ChildPID(); pid == 0 || pid == killed {
			return errors.New("there is none")
		}
		return nil
	})
	n.waitVoter()
}

func TestUnreadLogStopsNothing(t *testing.T) {
	s := newSite(t)
	a := s.defineEqual(1)[0]
	reader := a.logToFullPipe()
	a.start().waitVoter().wantEtcdRestarted()
	a.stop()

	// A start that fails ends too.
	usual := a.Args
	a.Args = []string{"--snapshot-retention", "none"}
	a.start().waitExit()

	// What was held back comes out once the log is read.
	a.Args = usual
	a.start().waitVoter()
	s.must(reader.SetReadDeadline(time.Now().Add(patience)))
	for lines := bufio.NewScanner(reader); !strings.Contains(lines.Text(), "supervisor started"); {
		if !lines.Scan() {
			t.Fatal("the first line never came:", lines.Err())
		}
	}
}

func TestClosedLogStopsNothing(t *testing.T) {
	s := newSite(t)
	a := s.defineEqual(1)[0]
	s.must(a.logToFullPipe().Close())
	a.start().waitVoter().wantEtcdRestarted()
	metrics := a.get("/metrics", basic(secret)).body
	const series = "\netcd_supervisor_log_lines_dropped_total "
	if !strings.Contains(metrics, series) || strings.Contains(metrics, series+"0\n") {
		t.Error("the dropped lines are not counted")
	}
	a.stop()
}

func TestHangUpStopsNeitherTheDaemonNorACommandUnderNohup(t *testing.T) {
	s := newSite(t)
	a := s.defineEqual(1)[0]
	waiting := exec.CommandContext(s.Context(), "nohup", binary, "wait", "--data-dir", string(a.Dir))
	progress, err := waiting.StderrPipe()
	s.must(err)
	s.must(waiting.Start())
	_, err = bufio.NewReader(progress).ReadString('\n') // By its first line it has set up its signals.
	s.must(err)
	s.must(waiting.Process.Signal(syscall.SIGHUP))
	a.start().waitVoter()
	s.must(waiting.Wait())

	a.Signal(syscall.SIGHUP)
	etcd := a.signalChild(syscall.SIGHUP)
	s.want(a.cli("snapshot", "save"), 0)
	if a.ChildPID() != etcd {
		t.Error("etcd did not outlast the signal")
	}
	a.wantEtcdRestarted()
}

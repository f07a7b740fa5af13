package etcdproc

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
)

// process is one child.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr io.Reader
	// routes are those that the child has.
	routes child.Routes
	// founding means that it was started with no files, to make a new cluster.
	founding bool
	// wanted means that the supervisor asked it to end.
	wanted atomic.Bool
	// cancel ends the examination of its files, if one follows its end.
	cancel context.CancelFunc
	// killedFor is why the supervisor gave it up.
	killedFor atomic.Pointer[string]
	// reaped closes once its end is in the manager's status.
	reaped chan struct{}
}

// ending is the raw account of a child's end.
type ending struct {
	kind  cluster.ExitKind
	cause string
}

func spawn(spec child.Spec) (*process, error) {
	// This path is the running binary even after an upgrade has replaced the file.
	cmd := exec.Command("/proc/self/exe", child.Command) //nolint:noctx,gosec // Stop ends it, and the command is a constant.
	cmd.Args[0] = os.Args[0]
	cmd.Env = childEnvironment(os.Environ())
	datadir.PassTo(cmd)
	// Its own group keeps a terminal's Ctrl-C for the parent, which stops things
	// in order. The death signal reaches even a child that is frozen.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	stdin, err1 := cmd.StdinPipe()
	stdout, err2 := cmd.StdoutPipe()
	stderr, err3 := cmd.StderrPipe()
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, stdout: stdout, stderr: stderr, routes: spec.Routes, founding: spec.Found, reaped: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The death signal fires when the forking thread ends, so it must last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			<-p.reaped
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start the etcd process: %w", err)
	}
	// A failure here is a child that has died, which follow will report.
	_ = json.NewEncoder(stdin).Encode(spec)
	return p, nil
}

// childEnvironment drops proxies, which etcd's peer transport would honour, and
// whatever may hold a secret or speak to systemd.
func childEnvironment(env []string) []string {
	return slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasSuffix(name, "_PROXY") || strings.HasPrefix(name, "ETCD") || strings.HasPrefix(name, "AWS_") ||
			strings.HasPrefix(name, "WATCHDOG_") || name == "NOTIFY_SOCKET" || name == "CREDENTIALS_DIRECTORY"
	})
}

func (p *process) pid() int { return p.cmd.Process.Pid }

func (p *process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

func (p *process) abandon(why string) {
	p.killedFor.Store(&why)
	p.signal(syscall.SIGKILL)
}

// follow delivers the child's statuses and then, once, its end.
func (p *process) follow(relay *logRelay) (<-chan child.Report, <-chan ending) {
	reports, ended, fatal := make(chan child.Report), make(chan ending), make(chan string)
	go func() { fatal <- relay.copy(p.stderr) }()
	go func() {
		var last child.Report
		for in := bufio.NewReader(p.stdout); ; {
			line, err := in.ReadBytes('\n')
			if err != nil {
				break
			}
			var report child.Report
			if json.Unmarshal(line, &report) == nil && report.Status != nil {
				reports <- report
			} else if report.Exit != "" {
				last = report
			}
		}
		line := <-fatal
		waitErr := cmp.Or(p.cmd.Wait(), errors.New("exit status 0"))
		switch why := p.killedFor.Load(); {
		case why != nil:
			ended <- ending{cluster.ExitEnvironment, *why}
		case last.Exit != "":
			ended <- ending{last.Exit, last.Cause}
		case line != "":
			ended <- ending{cluster.ExitCrashed, line}
		default:
			ended <- ending{cluster.ExitEnvironment, "the etcd process ended: " + waitErr.Error()}
		}
	}()
	return reports, ended
}

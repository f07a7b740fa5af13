package devcluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// stopTimeout is how long Stop waits before it kills the node.
const stopTimeout = 30 * time.Second

// Start launches the node. It ends with this process at the latest.
func (n *Node) Start() error { return n.StartWith(n.ServerArgs()) }

// StartWith is Start for a Command that is no supervisor, and has other arguments.
func (n *Node) StartWith(args []string) error {
	if n.Running() {
		return fmt.Errorf("%s is already running", n.Name)
	}
	args = slices.Concat(n.Command[1:], args)
	cmd := exec.Command(n.Command[0], args...) //nolint:gosec,noctx // Our own binary, ended by Stop.
	cmd.Env = append(Environ(), n.Env...)
	cmd.Stdout = n.Log
	cmd.Stderr = n.Log
	// In a process group of its own, the node does not get the terminal's Ctrl-C.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}

	started := make(chan error)
	exited := make(chan struct{})
	go n.run(cmd, started, exited)
	if err := <-started; err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.process = cmd.Process
	n.exited = exited
	return nil
}

// run starts the process and waits for it. Linux sends the death signal when the thread
// that forked ends, so this goroutine keeps its thread for as long as the process runs.
func (n *Node) run(cmd *exec.Cmd, started chan<- error, exited chan<- struct{}) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(exited)

	err := cmd.Start()
	started <- err
	if err != nil {
		return
	}
	_ = cmd.Wait() // The exit code says how it ended.
	n.mu.Lock()
	defer n.mu.Unlock()
	n.exitCode = cmd.ProcessState.ExitCode()
}

// Exited returns a channel that is closed while the node is not running.
func (n *Node) Exited() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.exited == nil {
		n.exited = make(chan struct{})
		close(n.exited)
	}
	return n.exited
}

// Running reports whether the process exists.
func (n *Node) Running() bool {
	select {
	case <-n.Exited():
		return false
	default:
		return true
	}
}

// PID is the supervisor's process ID.
func (n *Node) PID() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process.Pid
}

// ChildPID is the process ID of the node's etcd, or 0.
func (n *Node) ChildPID() int {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		// The file reads "PID (NAME) STATE PARENT ...". It is gone if the process has ended.
		stat, _ := os.ReadFile(path)
		pidAndName, rest, _ := strings.Cut(string(stat), ") ")
		fields := strings.Fields(rest)
		if len(fields) < 2 {
			continue
		}
		zombie := fields[0] == "Z"
		if zombie || fields[1] != strconv.Itoa(n.PID()) {
			continue
		}
		digits, _, _ := strings.Cut(pidAndName, " ")
		pid, _ := strconv.Atoi(digits)
		return pid
	}
	return 0
}

// Signal signals the supervisor, if it runs.
func (n *Node) Signal(s syscall.Signal) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		_ = n.process.Signal(s)
	}
}

// Kill ends the node as a crash would.
func (n *Node) Kill() {
	n.Signal(syscall.SIGKILL)
	<-n.Exited()
}

// Stop ends the node as systemd would, and fails unless it exits with 0.
func (n *Node) Stop() error {
	if !n.Running() {
		return nil
	}
	n.Signal(syscall.SIGTERM)
	select {
	case <-n.Exited():
	case <-time.After(stopTimeout):
		n.Kill()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.exitCode != 0 {
		return fmt.Errorf("%s ended with exit code %d", n.Name, n.exitCode)
	}
	return nil
}

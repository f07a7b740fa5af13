// Package devcluster launches supervisors as local processes, for `dev`, the
// tests and the benchmark.
package devcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// PortsPerNode is how many consecutive ports a node uses: API, client, peer.
const PortsPerNode = 3

// Node is one supervisor. Its fields may be changed while it is stopped.
type Node struct {
	// Command is the binary, after any wrapper.
	Command []string
	Name    string
	Dir     datadir.Dir
	IP      string
	Port    int
	// Args and Env add to the settings above.
	Args, Env []string
	Log       io.Writer

	mu       sync.Mutex
	process  *os.Process
	exited   chan struct{}
	exitCode int
}

// URL is the node's API.
func (n *Node) URL() string { return cluster.URL(n.IP, n.Port) }

// ClientURL is its etcd's client port.
func (n *Node) ClientURL() string { return cluster.URL(n.IP, n.Port+1) }

// PeerURL is its etcd's peer port.
func (n *Node) PeerURL() string { return cluster.URL(n.IP, n.Port+2) }

// ServerArgs are the arguments that run the node. The machine's own settings
// file is kept out.
func (n *Node) ServerArgs() []string {
	args := []string{
		"server", "--config", os.DevNull, "--data-dir", string(n.Dir),
		"--port", strconv.Itoa(n.Port), "--client-port", strconv.Itoa(n.Port + 1), "--peer-port", strconv.Itoa(n.Port + 2),
		"--node-name", n.Name, "--node-ip", n.IP,
	}
	return append(args, n.Args...)
}

// Environ is this process's environment, less what would configure a supervisor.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "ETCD") || strings.HasPrefix(entry, "NOTIFY_SOCKET=") || strings.HasPrefix(entry, "CREDENTIALS_DIRECTORY=")
	})
}

// Start launches the node. It ends with this process at the latest.
func (n *Node) Start() error { return n.StartWith(n.ServerArgs()) }

// StartWith is Start for a Command that is no supervisor, and has other arguments.
func (n *Node) StartWith(args []string) error {
	if n.Running() {
		return fmt.Errorf("%s is already running", n.Name)
	}
	cmd := exec.Command(n.Command[0], slices.Concat(n.Command[1:], args)...) //nolint:gosec,noctx // Our own binary, ended by Stop.
	cmd.Env, cmd.Stdout, cmd.Stderr = append(Environ(), n.Env...), n.Log, n.Log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	started, exited := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // The death signal fires when the forking thread ends.
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait()
			n.mu.Lock()
			n.exitCode = cmd.ProcessState.ExitCode()
			n.mu.Unlock()
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.process, n.exited = cmd.Process, exited
	return nil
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
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		stat, _ := os.ReadFile(path)
		name, rest, _ := strings.Cut(string(stat), ") ")
		if fields := strings.Fields(rest); len(fields) > 1 && fields[0] != "Z" && fields[1] == strconv.Itoa(n.PID()) {
			pid, _, _ := strings.Cut(name, " ")
			number, _ := strconv.Atoi(pid)
			return number
		}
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
	case <-time.After(30 * time.Second):
		n.Kill()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.exitCode != 0 {
		return fmt.Errorf("%s ended with exit code %d", n.Name, n.exitCode)
	}
	return nil
}

// Info asks the node for /db/info.
func (n *Node) Info(ctx context.Context) (api.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return apiclient.New(n.Dir).Info(ctx)
}

// ErrExited means that a node's process has ended.
var ErrExited = errors.New("exited")

// Formed reports why the nodes are not, right now, all the members of one
// cluster, as reachable voters.
func Formed(ctx context.Context, nodes ...*Node) error {
	var clusterID cluster.ID
	for _, n := range nodes {
		if !n.Running() {
			return fmt.Errorf("%s %w", n.Name, ErrExited)
		}
	}
	for _, n := range nodes {
		info, err := n.Info(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
		if clusterID != 0 && info.ClusterID != clusterID {
			return fmt.Errorf("%s is in cluster %s, and %s in %s", n.Name, info.ClusterID, nodes[0].Name, clusterID)
		}
		if clusterID = info.ClusterID; len(info.Members) != len(nodes) {
			return fmt.Errorf("%s lists %d members, not %d", n.Name, len(info.Members), len(nodes))
		}
		for _, m := range info.Members {
			if m.IsLearner || !m.Reachable {
				return fmt.Errorf("%s does not see %s as a reachable voter", n.Name, m.Name)
			}
		}
	}
	return nil
}

// WaitFormed waits until Formed has nothing to say, a node exits or ctx ends.
func WaitFormed(ctx context.Context, nodes ...*Node) error {
	for {
		err := Formed(context.WithoutCancel(ctx), nodes...)
		if err == nil || errors.Is(err, ErrExited) {
			return err
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}
}

// CheckPorts reports the first of the nodes' ports that is taken.
func CheckPorts(ctx context.Context, nodes []*Node) error {
	for _, n := range nodes {
		for _, url := range []string{n.URL(), n.ClientURL(), n.PeerURL()} {
			l, err := new(net.ListenConfig).Listen(ctx, "tcp", cluster.HostPort(url))
			if err != nil {
				return err
			}
			_ = l.Close()
		}
	}
	return nil
}

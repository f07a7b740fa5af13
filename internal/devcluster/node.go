// Package devcluster runs supervisors as local processes, for `dev`, the tests and the
// benchmark.
//
// A node ignores the machine's own settings file and environment variables, and it never
// outlives the process that started it.
package devcluster

import (
	"context"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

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
	// Port is the first of its ports.
	Port int
	// Args and Env add to the settings above.
	Args []string
	Env  []string
	// Log receives its standard output and standard error.
	Log io.Writer

	// mu guards the fields below, which describe the last process that was started.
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
		"server",
		"--config", os.DevNull,
		"--data-dir", string(n.Dir),
		"--port", strconv.Itoa(n.Port),
		"--client-port", strconv.Itoa(n.Port + 1),
		"--peer-port", strconv.Itoa(n.Port + 2),
		"--node-name", n.Name,
		"--node-ip", n.IP,
	}
	return append(args, n.Args...)
}

// Environ is this process's environment, without the variables that would configure a supervisor.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "ETCD") ||
			strings.HasPrefix(entry, "NOTIFY_SOCKET=") ||
			strings.HasPrefix(entry, "CREDENTIALS_DIRECTORY=")
	})
}

// CheckPorts reports the first of the nodes' ports that is taken.
func CheckPorts(ctx context.Context, nodes []*Node) error {
	for _, n := range nodes {
		for _, url := range []string{n.URL(), n.ClientURL(), n.PeerURL()} {
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cluster.HostPort(url))
			if err != nil {
				return err
			}
			_ = listener.Close()
		}
	}
	return nil
}

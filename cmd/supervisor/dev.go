package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/devcluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

const (
	maxDevNodes = 9
	// devFormTimeout is how long the nodes get to form their cluster.
	devFormTimeout = time.Minute
)

// devResult is the result of `dev`.
type devResult struct {
	Nodes []devNode `json:"nodes"`
	Token string    `json:"token"`
}

type devNode struct {
	Name          string      `json:"name"`
	SupervisorURL string      `json:"supervisorURL"`
	ClientURL     string      `json:"clientURL"`
	DataDir       datadir.Dir `json:"dataDir"`
	PID           int         `json:"pid"`
}

func (a *app) devCommand() *cobra.Command {
	var count, firstPort int
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a temporary cluster on this machine, to try things out",
		Long: `Run a temporary cluster on 127.0.0.1 until you press Ctrl-C, and print commands to try
on it. It needs no settings and no root.

Each node takes three ports in a row: the supervisor's API, etcd's client port and
etcd's peer port. The data is in a temporary folder, which is deleted at the end.
With --data-dir, that folder is made inside the given directory.`,
		Example: `  supervisor dev
  supervisor dev --nodes 5 --port 19345`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if count < 1 || count > maxDevNodes {
				return usageErrorf("--nodes must be from 1 to %d", maxDevNodes)
			}
			highestFirstPort := math.MaxUint16 + 1 - count*devcluster.PortsPerNode
			if firstPort < 1 || firstPort > highestFirstPort {
				return usageErrorf("--port must be from 1 to %d, since each node takes three ports", highestFirstPort)
			}
			root, err := makeDevFolder(cmd.Flag("data-dir").Value.String())
			if err != nil {
				return err
			}
			defer func() { _ = os.RemoveAll(root) }()
			return a.runDev(cmd.Context(), root, count, firstPort)
		},
	}
	cmd.Flags().IntVar(&count, "nodes", 3, "The `number` of nodes.")
	cmd.Flags().IntVar(&firstPort, "port", config.DefaultPort, "The first `port` to use.")
	return cmd
}

// makeDevFolder makes a new folder in parent or, if that is empty, in the system's temporary
// directory. Only that new folder is deleted at the end, so a real data directory is safe.
func makeDevFolder(parent string) (string, error) {
	if parent != "" {
		if err := datadir.MakeDir(parent); err != nil {
			return "", err
		}
	}
	root, err := os.MkdirTemp(parent, "etcd-supervisor-dev-")
	if err != nil {
		return "", err
	}
	return filepath.Abs(root)
}

func (a *app) runDev(ctx context.Context, root string, count, firstPort int) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	dev := &devSetup{binary: binary, root: root, token: rand.Text()}
	dev.addNodes(count, firstPort)
	if err := devcluster.CheckPorts(ctx, dev.nodes); err != nil {
		return fmt.Errorf("%w; choose another --port", err)
	}
	defer dev.stop()
	if err := dev.start(); err != nil {
		return err
	}

	forming, cancel := context.WithTimeout(ctx, devFormTimeout)
	defer cancel()
	err = devcluster.WaitFormed(forming, dev.nodes...)
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil // Ctrl-C is the usual way to end this command.
	}
	if err != nil {
		// The logs are about to be deleted.
		for _, node := range dev.nodes {
			log, _ := os.ReadFile(devLogFile(node))
			_, _ = a.console.errOut.Write(log)
		}
		return fmt.Errorf("the cluster did not form: %w", err)
	}
	if err := showVerbatim(a, dev.result(), dev.instructions()); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// devSetup is the cluster of `dev`. Each node is a `supervisor server` in a process of its own.
type devSetup struct {
	binary string
	root   string
	token  string
	nodes  []*devcluster.Node
}

func (d *devSetup) addNodes(count, firstPort int) {
	for i := range count {
		name := string(rune('a' + i))
		d.nodes = append(d.nodes, &devcluster.Node{
			Command: []string{d.binary},
			Name:    name,
			Dir:     datadir.Dir(filepath.Join(d.root, name)),
			IP:      "127.0.0.1",
			Port:    firstPort + i*devcluster.PortsPerNode,
			// The token is new, so there is no existing cluster to listen for.
			Env: []string{"ETCD_SUPERVISOR_TOKEN=" + d.token, "ETCD_SUPERVISOR_FOUNDING_WAIT=0s"},
		})
	}
}

func devLogFile(node *devcluster.Node) string { return string(node.Dir) + ".log" }

func (d *devSetup) start() error {
	var urls []string
	for _, node := range d.nodes {
		urls = append(urls, node.URL())
	}
	for _, node := range d.nodes {
		log, err := os.Create(devLogFile(node))
		if err != nil {
			return err
		}
		node.Log = log
		node.Args = []string{"--initial-servers", strings.Join(urls, ","), "--log-format", "console"}
		startErr := node.Start()
		if err := errors.Join(startErr, log.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (d *devSetup) stop() {
	var stopping sync.WaitGroup
	for _, node := range d.nodes {
		stopping.Go(func() { _ = node.Stop() })
	}
	stopping.Wait()
}

func (d *devSetup) result() devResult {
	result := devResult{Token: d.token}
	for _, node := range d.nodes {
		result.Nodes = append(result.Nodes, devNode{
			Name:          node.Name,
			SupervisorURL: node.URL(),
			ClientURL:     node.ClientURL(),
			DataDir:       node.Dir,
			PID:           node.PID(),
		})
	}
	return result
}

// instructions has commands that can be pasted into another shell.
func (d *devSetup) instructions() string {
	var endpoints []string
	for _, node := range d.nodes {
		endpoints = append(endpoints, node.ClientURL())
	}
	first := d.nodes[0]
	files := tlsutil.ClientFiles(first.Dir)
	paragraphs := []string{
		fmt.Sprintf("A cluster of %d is up. Its logs and data are in %s.", len(d.nodes), d.root),
		"Try these in another shell:",
		fmt.Sprintf("curl -sS --cacert %s -u server:%s %s/db/info", shellQuote(files.CA), d.token, first.URL()),
		fmt.Sprintf("etcdctl --endpoints %s --cacert %s --cert %s --key %s put greeting hello",
			strings.Join(endpoints, ","), shellQuote(files.CA), shellQuote(files.Cert), shellQuote(files.Key)),
		fmt.Sprintf("%s status --data-dir %s", shellQuote(d.binary), shellQuote(string(first.Dir))),
		"Ctrl-C stops it and deletes the data.",
	}
	return strings.Join(paragraphs, "\n\n")
}

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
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

func (a *app) dev() *cobra.Command {
	var count, port int
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a throw-away cluster on 127.0.0.1",
		Long: `Run a throw-away cluster on 127.0.0.1, until Ctrl-C. Each node takes three ports
in a row: API, client and peer. The data lives in a temporary folder, inside
--data-dir if that is given, and is deleted at the end.`,
		Example: "  supervisor dev\n  supervisor dev --nodes 5 --port 19345",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if count < 1 || count > 9 || port < 1 || port+count*devcluster.PortsPerNode > 65536 {
				return usageError{errors.New("--nodes must be from 1 to 9, and --port must leave room for three ports each")}
			}
			parent := cmd.Flag("data-dir").Value.String()
			if parent != "" {
				if err := datadir.MakeDir(parent); err != nil {
					return err
				}
			}
			root, err := os.MkdirTemp(parent, "etcd-supervisor-dev-")
			if err == nil {
				root, err = filepath.Abs(root)
			}
			if err != nil {
				return err
			}
			defer func() { _ = os.RemoveAll(root) }()
			return a.runDev(cmd.Context(), root, count, port)
		},
	}
	cmd.Flags().IntVar(&count, "nodes", 3, "`number` of nodes")
	cmd.Flags().IntVar(&port, "port", config.DefaultPort, "first `port`")
	return cmd
}

func (a *app) runDev(ctx context.Context, root string, count, port int) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	token := rand.Text()
	nodes, urls := make([]*devcluster.Node, count), make([]string, count)
	for i := range nodes {
		name := string(rune('a' + i))
		nodes[i] = &devcluster.Node{
			Command: []string{binary}, Name: name, Dir: datadir.Dir(filepath.Join(root, name)),
			IP: "127.0.0.1", Port: port + i*devcluster.PortsPerNode,
			// The token is new, so there is no cluster to listen for.
			Env: []string{"ETCD_SUPERVISOR_TOKEN=" + token, "ETCD_SUPERVISOR_FOUNDING_WAIT=0s"},
		}
		urls[i] = nodes[i].URL()
	}
	if err := devcluster.CheckPorts(ctx, nodes); err != nil {
		return fmt.Errorf("%w; choose another --port", err)
	}
	defer func() {
		var stops sync.WaitGroup
		for _, n := range nodes {
			stops.Go(func() { _ = n.Stop() })
		}
		stops.Wait()
	}()
	for _, n := range nodes {
		log, err := os.Create(string(n.Dir) + ".log")
		if err != nil {
			return err
		}
		n.Log, n.Args = log, []string{"--initial-servers", strings.Join(urls, ","), "--log-format", "console"}
		if err := errors.Join(n.Start(), log.Close()); err != nil {
			return err
		}
	}
	forming, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := devcluster.WaitFormed(forming, nodes...); ctx.Err() != nil {
		return nil // Ctrl-C is how this command ends.
	} else if err != nil {
		for _, n := range nodes {
			log, _ := os.ReadFile(string(n.Dir) + ".log")
			_, _ = os.Stderr.Write(log)
		}
		return fmt.Errorf("the cluster did not form: %w", err)
	}
	if err := a.describeDev(binary, root, token, nodes); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func (a *app) describeDev(binary, root, token string, nodes []*devcluster.Node) error {
	doc := devResult{Token: token}
	var endpoints []string
	for _, n := range nodes {
		doc.Nodes = append(doc.Nodes, devNode{n.Name, n.URL(), n.ClientURL(), n.Dir, n.PID()})
		endpoints = append(endpoints, n.ClientURL())
	}
	first, files := nodes[0], tlsutil.ClientFiles(nodes[0].Dir)
	return show(a, doc, fmt.Sprintf(`A cluster of %d is up. Its logs and data are in %s.

curl -sS --cacert %s -u server:%s %s/db/info

etcdctl --endpoints %s --cacert %[3]s --cert %[7]s --key %s put greeting hello

%s status --data-dir %s

Ctrl-C stops it and deletes the data.`,
		len(nodes), root, shellQuote(files.CA), token, first.URL(), strings.Join(endpoints, ","),
		shellQuote(files.Cert), shellQuote(files.Key), shellQuote(binary), shellQuote(string(first.Dir))))
}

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

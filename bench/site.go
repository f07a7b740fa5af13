package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/devcluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

type side int

const (
	ours side = iota
	plain
)

const (
	secret = "a-secret-for-the-benchmark-only"
	// poll is how often the client tries again, on both sides.
	poll     = 5 * time.Millisecond
	patience = 2 * time.Minute
)

type node = devcluster.Node

// site is one cluster of one side.
type site struct {
	*bench
	side  side
	dir   string
	ip    string
	nodes []*node
	// etcdArgs are name=value pairs for the etcd of every node.
	etcdArgs []string
	// certs holds plain etcd's certificates, which are made in advance.
	certs datadir.Dir

	tls     *tls.Config
	closers []func() error
}

func (b *bench) newSite(of side) *site {
	b.sites++
	s := &site{bench: b, side: of, dir: filepath.Join(b.root, fmt.Sprint(b.sites)), ip: fmt.Sprintf("127.251.%d.%d", b.sites/250, 1+b.sites%250)}
	check(os.Mkdir(s.dir, 0o700))
	if of == plain {
		s.certs = datadir.Dir(filepath.Join(s.dir, "certs"))
		token := must(tlsutil.ParseToken(secret))
		check(must(tlsutil.OpenKeyring(tlsutil.KeyringConfig{Dir: s.certs, Name: "plain", Hosts: []string{s.ip}, Lifetime: 24 * time.Hour, Token: token})).Create())
	}
	return s
}

func (s *site) close() {
	for _, n := range s.nodes {
		n.Kill()
	}
	for _, closer := range s.closers {
		_ = closer()
	}
	for _, n := range s.nodes {
		erase(n)
	}
}

// erase waits out an etcd that is still dying with its supervisor.
func erase(n *node) {
	until("an empty disk", func(context.Context) error { return os.RemoveAll(string(n.Dir)) })
}

func (s *site) note(name, unit string, value float64) { s.table.add(s.side, name, unit, value) }

// timed notes how long something takes.
func (s *site) timed(name string, do func()) {
	began := time.Now()
	do()
	s.note(name, "ms", milliseconds(time.Since(began)))
}

// define adds nodes, and starts none.
func (s *site) define(count int) []*node {
	for range count {
		name := fmt.Sprint("n", len(s.nodes))
		log := must(os.Create(filepath.Join(s.dir, name+".log")))
		s.closers = append(s.closers, log.Close)
		s.nodes = append(s.nodes, &node{
			Command: []string{s.binary(s.side)}, Name: name, Dir: datadir.Dir(filepath.Join(s.dir, name)), Log: log,
			IP: s.ip, Port: 21000 + len(s.nodes)*devcluster.PortsPerNode,
		})
	}
	return s.nodes[len(s.nodes)-count:]
}

// start starts a node with the settings that it was given last.
func (s *site) start(n *node) {
	if s.side == ours {
		n.Env = []string{"ETCD_SUPERVISOR_TOKEN=" + secret}
		check(n.Start())
		return
	}
	serving, peer := tlsutil.ServingFiles(s.certs), tlsutil.PeerFiles(s.certs)
	check(n.StartWith(append([]string{
		"--name", n.Name, "--data-dir", string(n.Dir), "--log-level", "warn",
		"--listen-client-urls", n.ClientURL(), "--advertise-client-urls", n.ClientURL(),
		"--listen-peer-urls", n.PeerURL(), "--initial-advertise-peer-urls", n.PeerURL(),
		"--cert-file", serving.Cert, "--key-file", serving.Key, "--trusted-ca-file", serving.CA, "--client-cert-auth",
		"--peer-cert-file", peer.Cert, "--peer-key-file", peer.Key, "--peer-trusted-ca-file", peer.CA, "--peer-client-cert-auth",
		"--peer-skip-client-san-verification",
	}, n.Args...)))
}

// found starts a new cluster, and returns once every node has taken a write.
func (s *site) found(nodes []*node) {
	var list []string
	for _, n := range nodes {
		list = append(list, map[side]string{ours: n.URL(), plain: n.Name + "=" + n.PeerURL()}[s.side])
	}
	for i, n := range nodes {
		n.Args = []string{"--initial-servers", strings.Join(list, ","), "--founding-wait", "0s"}
		if s.side == plain {
			n.Args = []string{"--initial-cluster", strings.Join(list, ",")}
			if i > 0 {
				time.Sleep(50 * time.Millisecond) // Started together, they stall each other for seconds.
			}
		}
		for _, arg := range s.etcdArgs {
			n.Args = append(n.Args, map[side]string{ours: "--etcd-arg=", plain: "--"}[s.side]+arg)
		}
		s.start(n)
	}
	s.writeThrough(nodes...)
}

// running returns a cluster that is past its start.
func (s *site) running(count int) []*node {
	nodes := s.define(count)
	s.found(nodes)
	time.Sleep(time.Second)
	return nodes
}

// admit makes voters of new or wiped nodes, through a member. For plain etcd that
// is the runbook: add a learner, start it and promote it, polling every 0.5 s.
func (s *site) admit(through *node, nodes ...*node) {
	if s.side == ours {
		for _, n := range nodes {
			n.Args = []string{"--server", through.URL()}
			s.start(n)
		}
		s.writeThrough(nodes...)
		return
	}
	client := s.client(through)
	for _, n := range nodes {
		s.dismiss(client, n)
		var added *clientv3.MemberAddResponse
		byRunbook(func(ctx context.Context) (err error) {
			added, err = client.MemberAddAsLearner(ctx, []string{n.PeerURL()})
			return err
		})
		list := []string{n.Name + "=" + n.PeerURL()}
		for _, m := range added.Members {
			if m.ID != added.Member.ID {
				list = append(list, m.Name+"="+m.PeerURLs[0])
			}
		}
		n.Args = []string{"--initial-cluster", strings.Join(list, ","), "--initial-cluster-state", "existing"}
		s.start(n)
		byRunbook(func(ctx context.Context) error {
			_, err := client.MemberPromote(ctx, added.Member.ID)
			return err
		})
		s.writeThrough(n)
	}
}

// dismiss removes a node's entry from plain etcd, if it has one.
func (s *site) dismiss(client *clientv3.Client, n *node) {
	byRunbook(func(ctx context.Context) error {
		list, err := client.MemberList(ctx)
		for i := 0; err == nil && i < len(list.Members); i++ {
			if list.Members[i].PeerURLs[0] == n.PeerURL() {
				_, err = client.MemberRemove(ctx, list.Members[i].ID)
			}
		}
		return err
	})
}

func byRunbook(try func(context.Context) error) {
	repeat("the runbook", 500*time.Millisecond, 10*time.Second, try)
}

// until gives each try little time, since a write may be dropped in an election.
func until(what string, try func(context.Context) error) {
	repeat(what, poll, 100*time.Millisecond, try)
}

func repeat(what string, pause, timeout time.Duration, try func(context.Context) error) {
	for began := time.Now(); ; time.Sleep(pause) {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		err := try(ctx)
		if cancel(); err == nil {
			return
		} else if time.Since(began) > patience {
			check(fmt.Errorf("waited in vain for %s: %w", what, err))
		}
	}
}

// clientTLS waits until the cluster has a client certificate.
func (s *site) clientTLS() *tls.Config {
	files := tlsutil.ClientFiles(map[side]datadir.Dir{ours: s.nodes[0].Dir, plain: s.certs}[s.side])
	if s.tls == nil {
		until("a client certificate", func(context.Context) error {
			pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
			s.tls = &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
			return err
		})
		s.tls.RootCAs.AppendCertsFromPEM(must(os.ReadFile(files.CA)))
	}
	return s.tls.Clone()
}

// client returns one that reconnects at once, and ends with the site.
func (s *site) client(nodes ...*node) *clientv3.Client {
	config := clientv3.Config{TLS: s.clientTLS(), Logger: zap.NewNop(), MaxUnaryRetries: 1, DialOptions: []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: poll, Multiplier: 1, MaxDelay: poll}, MinConnectTimeout: patience}),
	}}
	for _, n := range nodes {
		config.Endpoints = append(config.Endpoints, n.ClientURL())
	}
	client := must(clientv3.New(config))
	s.closers = append(s.closers, client.Close)
	return client
}

// writeThrough returns once each node has taken a write, which no learner does. It
// polls one at a time, to leave the processor to the nodes.
func (s *site) writeThrough(nodes ...*node) {
	for _, n := range nodes {
		writeOnce(s.client(n))
	}
}

func writeOnce(client *clientv3.Client) {
	defer func() { _ = client.Close() }()
	until("a write", func(ctx context.Context) error {
		_, err := client.Put(ctx, "probe", "")
		return err
	})
}

// leaderFirst orders the nodes.
func (s *site) leaderFirst(nodes []*node) []*node {
	client := s.client(nodes...)
	for i, n := range nodes {
		if status := must(client.Status(context.Background(), n.ClientURL())); status.Leader == status.Header.MemberId {
			nodes[0], nodes[i] = nodes[i], nodes[0]
		}
	}
	return nodes
}

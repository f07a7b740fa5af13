// Package daemon constructs the supervisor, starts it and stops it. It connects
// the loops to the services and to each other, and decides nothing about the
// cluster itself.
//
// Everything that can be wrong with the settings or the machine is found before
// anything is written. After that, only a signal ends the process: if the data
// directory or the address changes, the node is stopped and built again.
package daemon

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	etcdversion "go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/pkg/v3/notify"

	"github.com/etcdsupervisor/etcd-supervisor/internal/certs"
	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
	"github.com/etcdsupervisor/etcd-supervisor/internal/httpapi"
	"github.com/etcdsupervisor/etcd-supervisor/internal/joinflow"
	"github.com/etcdsupervisor/etcd-supervisor/internal/leader"
	"github.com/etcdsupervisor/etcd-supervisor/internal/peer"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/recovery"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// options are what a node is built from.
type options struct {
	settings *config.Settings
	version  string
	log      zerolog.Logger
	board    *health.Tracker
	// offline marks a command that stands in for the daemon; see RunOffline.
	offline bool
	// lostCluster is the cluster of an earlier node of this process, if any.
	lostCluster cluster.ID
}

// node is one supervisor on one data directory, at one address.
type node struct {
	// shared is what etcd-arg makes of the settings that all members must have alike.
	shared child.SharedSettings
	// settings reach the data directory through lock.
	settings *config.Settings
	lock     *datadir.Lock
	network  config.Network
	log      zerolog.Logger
	// events fires at any change that a loop may observe.
	events *notify.Notifier
	// pulses fires once a second, together with an event.
	pulses *notify.Notifier

	keys    *tlsutil.Keyring
	etcd    *etcdproc.Manager
	peers   *peer.Peers
	flow    *joinflow.Runner
	leader  *leader.Runner
	certs   *certs.Certificates
	board   *health.Tracker
	clients *clientPort
	// connections are those of the API.
	connections *httpapi.Connections
	// listeningSince is when the API's port was opened, or zero.
	listeningSince time.Time

	disk       *disk
	snapshots  *snapshot.Scheduler
	recoveries *recovery.Runner
	// offline marks a command that stands in for the daemon; see RunOffline.
	offline bool
	// flowEnded closes when the join loop has taken its last step.
	flowEnded chan struct{}

	// machine is what watchMachine has found wrong with the data directory or the address.
	machine atomic.Pointer[problem.Problem]
	// misdirected is what watchURLs has found.
	misdirected atomic.Pointer[problem.Problem]

	// flowTurned and leaderTurned are when those loops last completed a step.
	flowTurned, leaderTurned atomic.Pointer[time.Time]
}

// Versions says what this binary is.
func Versions(supervisor string) wire.Versions {
	return wire.Versions{
		Supervisor: supervisor, Etcd: testhook.EtcdVersion(etcdversion.Version),
		Protocol: wire.Protocol, Level: cluster.CurrentLevel,
	}
}

// open takes the data directory, and builds a node that has not started anything.
// The caller releases the node's lock.
func open(ctx context.Context, o options) (*node, error) {
	if err := o.settings.DataDir.BecomeOwner(); err != nil {
		return nil, err
	}
	lock, err := o.settings.DataDir.Lock()
	if err != nil {
		return nil, err
	}
	n, err := build(ctx, o, lock)
	if err != nil {
		lock.Abandon()
		return nil, datadir.ReadableError(err)
	}
	return n, nil
}

func build(ctx context.Context, o options, lock *datadir.Lock) (*node, error) {
	s, log, offline := o.settings.Pinned(lock), o.log, o.offline
	if err := s.DataDir.CheckLayout(); err != nil {
		return nil, &config.Error{Where: "data-dir", Err: err}
	}
	record, stored, err := loadStateFile(s, log, offline)
	if err != nil {
		return nil, err
	}
	if err := lock.Tidy(); err != nil {
		return nil, err
	}
	if !offline {
		auditOfflineRecovery(log, record)
	}
	_ = s.DataDir.SweepStaging(record.Install) // What stays takes only space.
	n := &node{
		settings: s, lock: lock, log: log, offline: offline,
		events: notify.NewNotifier(), pulses: notify.NewNotifier(), board: o.board, flowEnded: make(chan struct{}),
		connections: httpapi.NewConnections(),
	}
	if offline { // A command need not have the daemon's flags, so the address stays as it is.
		n.network.PeerURL, n.network.NodeIP = record.PeerURL, record.NodeIP
	} else if n.network, err = s.Network(ctx, record.Name, record.NodeIP); err != nil {
		return nil, err
	}
	n.keys, err = tlsutil.OpenKeyring(tlsutil.KeyringConfig{
		Dir: s.DataDir, Name: record.Name, Hosts: n.network.Hosts, Lifetime: s.NodeCertLifetime, Token: s.Token, Log: log,
	})
	if err != nil {
		return nil, err
	}
	n.certs = &certs.Certificates{Keys: n.keys, Lifetime: s.NodeCertLifetime, Dir: s.DataDir}
	n.disk = &disk{dir: s.DataDir, name: record.Name, snapshotDir: s.Snapshots.Dir, keys: n.keys}
	n.etcd = n.newEtcd(record.Name)
	shared, err := child.Shared(s.EtcdArgs)
	if err != nil {
		return nil, err
	}
	n.shared = shared
	n.flow = n.newFlow(record, stored, o)
	n.clients = &clientPort{etcd: n.etcd, keys: n.keys, self: n.flow.Self}
	n.peers = n.newPeers()
	n.leader = n.newLeader()
	n.snapshots = n.newSnapshots()
	n.recoveries = n.newRecovery()
	n.flowTurned.Store(new(time.Now()))
	n.leaderTurned.Store(new(time.Now()))
	return n, nil
}

func (n *node) services() httpapi.Services {
	return httpapi.Services{Node: n, Keys: n.keys, Peers: n.peers, Snapshots: n.snapshots, Recoveries: n.recoveries, Store: n.leader, Issued: n.certs.Review}
}

func newID() cluster.ID {
	var b [8]byte
	_, _ = rand.Read(b[:])
	// The top bit makes every ID sixteen digits long, and never zero.
	return cluster.ID(binary.BigEndian.Uint64(b[:]) | 1<<63)
}

// listen opens the API's ports and the socket for commands.
func (n *node) listen(ctx context.Context) ([]net.Listener, error) {
	listeners, err := listenTLS(ctx, n.network.APIListen, n.keys, n.connections)
	if err != nil {
		return nil, err
	}
	socket, err := datadir.Listen(ctx, n.settings.DataDir.APISocket())
	if err != nil {
		closeAll(listeners)
		return nil, fmt.Errorf("open the socket for commands: %w", datadir.ReadableError(err))
	}
	n.listeningSince = time.Now()
	return append(listeners, socket), nil
}

func listenTLS(ctx context.Context, addresses []string, keys *tlsutil.Keyring, connections *httpapi.Connections) ([]net.Listener, error) {
	var listeners []net.Listener
	for _, address := range addresses {
		l, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			closeAll(listeners)
			return nil, etcdproc.ListenProblem(address, "port", err)
		}
		listeners = append(listeners, tls.NewListener(connections.Track(l), keys.APIConfig()))
	}
	return listeners, nil
}

func closeAll(listeners []net.Listener) {
	for _, l := range listeners {
		_ = l.Close()
	}
}

func (n *node) announce() {
	self, s := n.flow.Self(), n.settings
	n.log.Info().Str("name", self.Name).Str("version", self.Versions.Supervisor).Str("phase", string(self.Phase)).
		Str("url", self.SupervisorURL).Stringer("data-dir", s.DataDir).Msg("supervisor started")
	if s.DataDir.CheckForeign() != nil {
		n.log.Warn().Msg("the data directory also holds the member/ of a plain etcd; this node neither serves nor touches it")
	}
	if s.Token.IsShort() {
		n.log.Warn().Msgf("the token is short enough for a fake server to guess; outside tests use %d random characters or more", tlsutil.ShortSecret)
	}
}

// run starts the loops. Once the process is told to end, or the machine changes
// under the node, it stops etcd before the API, so that the node can be asked
// until the last.
func (n *node) run(process context.Context, listeners []net.Listener, service *service) {
	ctx, stop := context.WithCancel(process)
	defer stop()
	server := httpapi.NewServer(n.services(), n.log)
	var serving, loops sync.WaitGroup
	for _, l := range listeners {
		serving.Go(func() {
			if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
				n.log.Error().Err(err).Stringer("address", l.Addr()).Msg("the API has stopped listening")
			}
		})
	}
	loops.Go(func() { n.pulse(ctx) })
	loops.Go(func() { n.runFlow(ctx) })
	loops.Go(func() { n.watchURLs(ctx) })
	loops.Go(func() { n.peers.Run(ctx) })
	loops.Go(func() { n.certs.Run(ctx) })
	loops.Go(func() { n.leader.Run(ctx) })
	loops.Go(func() { n.snapshots.Run(ctx) })
	loops.Go(func() {
		n.onEvents(ctx, func() {
			n.leader.Tick(ctx)
			n.leaderTurned.Store(new(time.Now()))
		})
	})
	loops.Go(func() { n.onEvents(ctx, func() { n.route(ctx) }) })
	loops.Go(func() { n.onEvents(ctx, func() { n.clients.check(ctx, checkIdleAfter) }) })
	loops.Go(func() {
		n.watchMachine(ctx)
		stop()
	})
	loops.Go(func() { n.onEvents(ctx, func() { n.report(service) }) })

	<-ctx.Done()
	if process.Err() != nil {
		service.stopping()
	}
	loops.Wait()
	if n.etcd.Status().Leading() {
		n.peers.PauseVoters(context.WithoutCancel(ctx))
	}
	n.etcd.Stop()
	_ = server.Close()
	n.recoveries.Close()
	serving.Wait()
}

func (n *node) runFlow(ctx context.Context) {
	defer close(n.flowEnded)
	n.flow.Run(ctx, n.events.Receive, func() { n.flowTurned.Store(new(time.Now())) })
}

// pulse makes an event each second. The loops thus wake together, and waking is
// most of what an idle supervisor costs.
func (n *node) pulse(ctx context.Context) {
	for tick := time.Tick(time.Second); ; n.events.Notify() {
		select {
		case <-tick:
			n.pulses.Notify()
		case <-ctx.Done():
			return
		}
	}
}

// onEvents calls do at every event.
func (n *node) onEvents(ctx context.Context, do func()) {
	for ctx.Err() == nil {
		event := n.events.Receive()
		do()
		select {
		case <-event:
		case <-ctx.Done():
		}
	}
}

// route keeps etcd pointed at the members that have moved.
func (n *node) route(ctx context.Context) {
	self := n.flow.Self()
	n.etcd.Route(ctx, n.peers.PeerView().Moved(self.ClusterID, self.Members))
}

// report tells the log and systemd how the node is.
func (n *node) report(s *service) {
	facts := n.facts()
	problems := health.Problems(facts)
	n.board.Update(facts, problems, clock.Now())
	s.update(statusLine(facts, problems), n.Live())
	if serving := facts.Serving(); serving && !s.served {
		s.served = true
		n.log.Info().Str("client-url", facts.Self.ClientURL).Int("voters", len(facts.Self.Members.Voters())).Msg("serving as a voter")
	}
}

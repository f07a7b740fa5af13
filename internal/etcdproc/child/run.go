package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// member is a started etcd server and what the child keeps about it.
type member struct {
	server *etcdserver.EtcdServer
	internals
	out    *reporter
	router *router
	gate   *requestGate
	// sampling guards the next three: whose records are read, and what they held.
	sampling        sync.Mutex
	listed, removed []cluster.ID
	cache           recordCache
	// file is shared by snapshots, and taken whole by a defragmentation, which
	// would otherwise wait for the slowest of them with every client blocked.
	file sync.RWMutex
	// packedAt is the compacted revision at the last defragmentation, plus one.
	packedAt atomic.Int64
	digest   atomic.Pointer[cluster.Digest]
}

// Main is the whole life of a child. The process must exit when it returns:
// etcd's Close is skipped, because it waits eight seconds for open watches.
func Main() (exitCode int) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	_ = os.WriteFile("/proc/self/comm", []byte(cluster.EtcdProcessName), 0) // Else `top` shows "exe".
	var spec Spec
	if err := decodeStrictly(os.Stdin, &spec); err != nil {
		fmt.Fprintln(os.Stderr, "this command is started by `supervisor server`, not by hand:", err)
		return 2
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	// With its small heap, etcd would collect garbage many times a second. This
	// memory is never touched, and lets as much again be used between collections.
	defer runtime.KeepAlive(make([]byte, 16<<20))
	out := newReporter(os.Stdout)
	go out.beat()
	kind, err := run(ctx, spec, out)
	if err != nil {
		out.last(kind, err)
		return 1
	}
	return 0
}

func run(ctx context.Context, spec Spec, out *reporter) (cluster.ExitKind, error) {
	cfg, err := etcdConfig(spec)
	if err != nil {
		return cluster.ExitEnvironment, err
	}
	socket, err := datadir.Listen(ctx, spec.Dir.ChildSocket())
	if err != nil {
		return cluster.ExitEnvironment, err
	}
	defer func() { _ = socket.Close() }()
	gate := clientGuard{out: out}
	cfg.GRPCAdditionalServerOptions = gate.options()

	etcd, kind, err := load(ctx, spec.Dir, cfg)
	if err != nil {
		return kind, err
	}
	gate.server.Store(etcd.Server)
	m := &member{server: etcd.Server, out: out, gate: &gate.requestGate}
	if m.internals, err = reach(etcd.Server); err != nil {
		return cluster.ExitEnvironment, err
	}
	m.router = newRouter(m, spec.Routes)

	// Watchers read the backend, so they end before it closes.
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	go m.serve(socket)
	go m.watch(watching)
	go m.watchProgress(watching)
	go m.tend(watching)
	go m.elect(watching, spec.Found)

	select {
	case <-ctx.Done():
		m.shutDown(context.WithoutCancel(ctx))
		return "", nil
	case <-etcd.Server.StoppingNotify():
	case err := <-etcd.Err():
		select {
		case <-etcd.Server.StoppingNotify():
		default:
			return cluster.ExitEnvironment, err
		}
	}
	return cluster.ExitExpelled, errors.New("etcd stopped because it was told that its member is removed")
}

// shutDown hands over leadership first, so that the others need no election.
func (m *member) shutDown(ctx context.Context) {
	if heir := m.bestFollower(); heir != 0 {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = m.handOver(ctx, heir)
	}
	// Whatever has been let in gets its answer, and so has a known outcome.
	m.gate.close()
	m.gate.drain(ctx)
	m.server.HardStop()
}

// Package httpapi is the supervisor's API: over TLS for the network, and over a
// unix socket for the commands. It is up in every phase, with etcd dead too.
//
// Handlers return errors, and one wrapper renders them, so that every error has
// the shape of a Kubernetes Status. A request without credentials learns no name
// and no address, and costs no key derivation.
package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/peer"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// The limits on a request.
const (
	MaxBody       = 64 << 10
	MaxHeaders    = 16 << 10
	HeaderTimeout = 5 * time.Second
	BodyTimeout   = 10 * time.Second
	IdleTimeout   = time.Minute
)

// Reporter says how a daemon is. One that has no node yet can do that too.
type Reporter interface {
	Live() bool
	Ready(context.Context) bool
	// Info returns one of the two bodies of /db/info. With survey it first calls
	// every member, so that reachability is as current as the list.
	Info(ctx context.Context, survey bool) (*api.Info, *api.Failure)
	Metrics(context.Context, io.Writer) error
}

// Node is the running daemon, as the API sees it.
type Node interface {
	Reporter
	Membership(context.Context, wire.Request) wire.Answer
	Remove(ctx context.Context, target string, force bool, actor string) (api.Result, error)
	Leave(ctx context.Context, purge bool, actor string) (api.Result, error)
	Rejoin(ctx context.Context, force bool, actor string) (api.Result, error)
}

// Store frees the database's space.
type Store interface {
	DefragmentAll(ctx context.Context, actor string, report func(api.Progress)) (api.DefragmentedAll, error)
	CompactAll(ctx context.Context, actor string, report func(api.Progress)) (api.Compacted, error)
	Serve(context.Context, wire.DefragmentRequest) (wire.Defragmented, error)
}

// Services are what the API is a door to.
type Services struct {
	Node       Node
	Keys       *tlsutil.Keyring
	Peers      *peer.Peers
	Snapshots  *snapshot.Scheduler
	Recoveries Recoveries
	Store      Store
	// Issued is called when the notes of issued certificates have changed.
	Issued func()
}

// API holds what the handlers need.
type API struct {
	Services
	failures *limiter
	log      zerolog.Logger

	sharing    sync.Mutex
	sharedWith string
	sharedAt   time.Time
}

// NewServer returns a server for any number of TLS and unix listeners.
func NewServer(services Services, logger zerolog.Logger) *http.Server {
	a := &API{Services: services, failures: newLimiter(), log: logger}
	return newServer(a.routes(), logger)
}

// NewClaimServer returns the API of a command that stands in for the daemon. It hears
// claims, and answers no greeting, which could let another node found a cluster.
func NewClaimServer(peers *peer.Peers, logger zerolog.Logger) *http.Server {
	a := &API{Services: Services{Peers: peers}, log: logger}
	routes := chi.NewRouter()
	routes.Use(limitBody)
	routes.Post(peer.PathClaim, handle(a.claim))
	routes.NotFound(handle(func(http.ResponseWriter, *http.Request) error {
		return problem.New(problem.ServerUnreachable, "its service is not running, and a restore is being prepared there")
	}))
	return newServer(routes, logger)
}

func newServer(routes http.Handler, logger zerolog.Logger) *http.Server {
	return &http.Server{
		Handler: noteRequests(routes), ConnContext: withConnection,
		MaxHeaderBytes: MaxHeaders, ReadHeaderTimeout: HeaderTimeout, IdleTimeout: IdleTimeout,
		ErrorLog: log.New(debugWriter{logger}, "", 0), // Failed handshakes, from any stranger.
	}
}

// reportRoutes are the routes that only read, and need no node.
func (a *API) reportRoutes(reporter Reporter) chi.Router {
	r := chi.NewRouter()
	r.Use(limitBody)
	r.MethodNotAllowed(handle(func(http.ResponseWriter, *http.Request) error {
		return api.NewFailure(http.StatusMethodNotAllowed, problem.New(problem.BadRequest, "this route does not take that method"))
	}))
	get := func(r chi.Router, path string, h handler) {
		r.Get(path, handle(h))
		r.Head(path, handle(h))
	}
	get(r, peer.PathAlive, a.alive)
	get(r, "/cacerts", a.caCerts)
	get(r, "/livez", probe(func(context.Context) bool { return reporter.Live() }, problem.EtcdFailed, "not live"))
	get(r, "/readyz", probe(reporter.Ready, problem.NoQuorum, "not ready"))

	readers := r.With(a.require(tlsutil.RoleMonitor, tlsutil.RoleAdmin, tlsutil.RoleMember))
	get(readers, api.PathInfo, info(reporter, false))
	get(readers, api.PathSurvey, info(reporter, true))
	get(readers, "/metrics", metrics(reporter))
	return r
}

func (a *API) routes() http.Handler {
	r := a.reportRoutes(a.Node)
	r.NotFound(handle(func(http.ResponseWriter, *http.Request) error {
		return problem.New(problem.NotFound, api.NoSuchRoute)
	}))
	r.Post(peer.PathClaim, handle(a.claim))
	r.Post(peer.PathHandshake, handle(a.handshake))

	admins := r.With(a.require(tlsutil.RoleAdmin, tlsutil.RoleMember))
	admins.Delete(api.PathMembers+"{member}", handle(a.remove))
	admins.Post(api.PathCertificates, handle(a.register))
	admins.Delete(api.PathCertificates+"/{name}", handle(a.forget))
	admins.Get(api.PathSnapshots, handle(a.listSnapshots))
	admins.Post(api.PathSnapshots, handle(a.saveSnapshot(false)))
	admins.Post(api.PathDefrag, handle(a.defragmentAll))
	admins.Post(api.PathCompact, handle(a.compactAll))
	admins.Post(api.PathLeave, handle(command("purge", a.Node.Leave)))
	admins.Post(api.PathRejoin, handle(command("force", a.Node.Rejoin)))

	members := r.With(a.require(tlsutil.RoleMember))
	members.Post(peer.PathPing, handle(a.ping))
	members.Post(peer.PathMembership, handle(a.membership))
	members.Post(peer.PathRecoveryStatus, handle(a.recoveryStatus))
	members.Post(peer.PathDefragment, handle(a.defragment))

	local := admins.With(requireLocal)
	local.Post(api.PathLocalSnapshot, handle(a.saveSnapshot(true)))
	local.Get(api.PathLocalSnapshot, handle(a.streamSnapshot))
	local.Get(api.PathLocalObject, handle(a.streamObject))
	local.Post(api.PathLocalRecovery, handle(a.plan))
	local.Post(api.PathLocalRecovery+"/{plan}", handle(a.carry))
	local.Delete(api.PathLocalRecovery+"/{plan}", handle(a.withdraw))
	return r
}

func limitBody(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 && (r.TLS != nil || r.URL.Path != api.PathLocalRecovery) {
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(BodyTimeout))
			r.Body = http.MaxBytesReader(w, r.Body, MaxBody)
		}
		next.ServeHTTP(w, r)
	})
}

type handler func(http.ResponseWriter, *http.Request) error

func handle(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := h(w, r)
		if err == nil {
			return
		}
		failure := AsFailure(err)
		switch failure.Code {
		case http.StatusServiceUnavailable, http.StatusTooManyRequests:
			w.Header().Set("Retry-After", "1")
		case http.StatusUnauthorized:
			w.Header().Set("WWW-Authenticate", `Basic realm="etcd-supervisor"`)
			w.Header().Set("Connection", "close") // The caller's next handshake may have a newer certificate.
		}
		_ = writeJSON(w, failure.Code, failure)
	}
}

// AsFailure returns the body for any error.
func AsFailure(err error) *api.Failure {
	if failure, ok := errors.AsType[*api.Failure](err); ok {
		return failure
	}
	p := problem.Of(datadir.ReadableError(err), problem.EtcdFailed)
	return api.NewFailure(p.Reason.HTTPStatus(), p)
}

func writeJSON[T any](w http.ResponseWriter, code int, body T) error {
	return writeEncoded(w, code, encode(body))
}

func encode[T any](body T) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(body) // Every body is plain values.
	return text.Bytes()
}

func writeEncoded(w http.ResponseWriter, code int, body []byte) error {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(code)
	_, _ = w.Write(body) //nolint:gosec // It is JSON. An error means that the caller has gone.
	return nil
}

func writeText(w http.ResponseWriter, text []byte) error {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write(text)
	return nil
}

func readJSON[T any](r *http.Request) (body T, err error) {
	text, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return body, api.NewFailure(http.StatusRequestEntityTooLarge, problem.New(problem.BadRequest, "the body is larger than %d bytes", MaxBody))
	}
	if err != nil || json.Unmarshal(text, &body) != nil {
		return body, problem.New(problem.BadRequest, "the body is not the JSON that this route takes")
	}
	return body, nil
}

type debugWriter struct{ log zerolog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug().Bytes("detail", line).Msg("the API dropped a connection")
	return len(line), nil
}

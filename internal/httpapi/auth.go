package httpapi

import (
	"context"
	"crypto/hmac"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/peer"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

type (
	connectionKey struct{}
	actorKey      struct{}
)

// connection is what is known of the other end, for all its requests.
type connection struct {
	// local names the user at the other end of the unix socket.
	local string
	// tracked is nil on the unix socket.
	tracked *trackedConn

	mu sync.Mutex
	// role is that of the client certificate, as verified against authority.
	role      tlsutil.Role
	authority *tlsutil.Authority
}

func withConnection(ctx context.Context, conn net.Conn) context.Context {
	c := &connection{tracked: trackedUnder(conn)}
	if _, local := conn.(*net.UnixConn); local {
		c.local = "local user"
		if uid, known := peerUser(conn); known {
			c.local = fmt.Sprintf("local uid %d", uid)
		}
	}
	return context.WithValue(ctx, connectionKey{}, c)
}

func connectionOf(r *http.Request) *connection {
	conn, _ := r.Context().Value(connectionKey{}).(*connection)
	return conn
}

// noteRequests marks each caller that has said what it wants. A claim has said so
// only once it is stored, or a founding could begin in between.
func noteRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tracked := connectionOf(r).tracked
		switch {
		case tracked == nil:
		case r.URL.Path == peer.PathClaim:
			defer tracked.identified.Store(true)
		default:
			tracked.identified.Store(true)
		}
		next.ServeHTTP(w, r)
	})
}

// peerUser returns the user at the other end of a unix socket.
func peerUser(conn net.Conn) (uid int, known bool) {
	socket, local := conn.(*net.UnixConn)
	if !local {
		return 0, false
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, false
	}
	_ = raw.Control(func(fd uintptr) {
		if peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED); err == nil {
			uid, known = int(peer.Uid), true
		}
	})
	return uid, known
}

// require lets through the callers that have one of the roles.
func (a *API) require(roles ...tlsutil.Role) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return handle(func(w http.ResponseWriter, r *http.Request) error {
			role, actor, err := a.identify(r, roles)
			if err != nil {
				return err
			}
			if !slices.Contains(roles, role) {
				return problem.New(problem.Forbidden, "the role %s does not open this route", role)
			}
			if tracked := connectionOf(r).tracked; tracked != nil {
				tracked.all.trust(tracked)
			}
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), actorKey{}, actor)))
			return nil
		})
	}
}

func requireLocal(next http.Handler) http.Handler {
	return handle(func(w http.ResponseWriter, r *http.Request) error {
		if r.TLS != nil {
			return problem.New(problem.Forbidden, "this route is open to commands on the node itself only")
		}
		next.ServeHTTP(w, r)
		return nil
	})
}

func actorOf(r *http.Request) string {
	actor, _ := r.Context().Value(actorKey{}).(string)
	return actor
}

// identify tries the certificate before the token, so that no number of wrong
// tokens from an address can lock out the member there.
func (a *API) identify(r *http.Request, wanted []tlsutil.Role) (role tlsutil.Role, actor string, err error) {
	conn := connectionOf(r)
	if conn.local != "" {
		return tlsutil.RoleAdmin, conn.local, nil
	}
	err = problem.New(problem.Unauthorized, "credentials are required").Hintf("use `-u server:TOKEN`, a bearer token, or a client certificate")
	header := r.Header.Get("Authorization")
	if len(r.TLS.PeerCertificates) > 0 {
		cert := r.TLS.PeerCertificates[0]
		if role, err = conn.verify(a.Keys.Authority(), cert); err == nil && (header == "" || slices.Contains(wanted, role)) {
			return role, fmt.Sprintf("certificate %q from %s", tlsutil.NameOf(cert), host(r)), nil
		}
	}
	if header == "" {
		return "", "", err
	}
	err = a.failures.attempt(host(r), clock.Now(), func() error {
		if given, err := tlsutil.ParseToken(presentedToken(r)); err != nil || !a.Keys.Token().Accepts(given) {
			return problem.New(problem.Unauthorized, "the credentials are wrong")
		}
		return nil
	})
	return tlsutil.RoleAdmin, "token from " + host(r), err
}

func (c *connection) verify(authority *tlsutil.Authority, cert *x509.Certificate) (tlsutil.Role, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Members keep a connection across renewals, and the handshake vouches for
	// it. Anyone else's certificate stops working when it expires.
	now := clock.Now()
	if authority != nil && c.authority == authority && (c.role == tlsutil.RoleMember || now.Before(cert.NotAfter)) {
		return c.role, nil
	}
	refusal := problem.New(problem.Unauthorized, "the client certificate is not from this cluster")
	if authority == nil {
		return "", refusal
	}
	role, err := authority.Identify(cert, now)
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		if refusal.Message = "the client certificate has expired, or is not valid yet"; role == tlsutil.RoleMember {
			refusal.Reason = problem.ClockSkew // Members renew their own, so it is a clock.
		}
	}
	if err != nil {
		return "", api.NewFailure(http.StatusUnauthorized, refusal)
	}
	c.role, c.authority = role, authority
	return role, nil
}

func presentedToken(r *http.Request) string {
	if user, password, ok := r.BasicAuth(); ok && user == "server" {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// checkProof admits a greeting. The caller proves the token first, so a stranger
// gets nothing to guess the secret against.
func (a *API) checkProof(r *http.Request) error {
	encoded, given := strings.CutPrefix(r.Header.Get("Authorization"), peer.ProofScheme)
	key := a.Keys.ProofKey()
	switch {
	case !given:
		return problem.New(problem.Unauthorized, "a proof of the token is required")
	case key == nil:
		return problem.New(problem.WaitingForServers, "this node has no token yet")
	}
	return a.failures.attempt(host(r), clock.Now(), func() error {
		proof, _ := base64.StdEncoding.DecodeString(encoded)
		if want, err := key.CallerProof(r.TLS); err != nil || !hmac.Equal(want, proof) {
			return problem.New(problem.TokenRejected, "the proof does not match this cluster's token")
		}
		return nil
	})
}

func (a *API) auditTrust(r *http.Request) {
	// A joiner that cannot use them, for its clock or its disk, keeps asking.
	a.sharing.Lock()
	defer a.sharing.Unlock()
	if now := clock.Now(); a.sharedWith != host(r) || now.Sub(a.sharedAt) > time.Minute {
		a.sharedWith, a.sharedAt = host(r), now
		logging.Audit(a.log, "share-trust", "token from "+host(r), host(r), logging.Done).Msg("gave the CAs to a node that proved the token")
	}
}

func host(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return host
}

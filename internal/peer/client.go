// Package peer is how one supervisor speaks to another: first contact, the
// hello that members exchange, and requests to the leader. Its Watcher is the
// one prober, from which every other package learns who is reachable.
//
// No call here honours a proxy variable, and every one has a deadline.
package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// The routes between supervisors.
const (
	PathAlive          = "/ping"
	PathClaim          = "/claim"
	PathHandshake      = "/v1/greet"
	PathPing           = "/v1/hello"
	PathMembership     = "/v1/membership"
	PathRecoveryStatus = "/v1/survivor"
	PathDefragment     = "/v1/defragment"
)

const (
	// dialTimeout covers a connection and its TLS handshake.
	dialTimeout = time.Second
	// pingTimeout leaves room for the dials and the read that a hello may ask for.
	pingTimeout = 2 * time.Second
	// RequestTimeout bounds a request to the leader, with its surveys and changes.
	RequestTimeout = 8 * time.Second
	maxReply       = 1 << 20
)

// newClient returns a client that keeps connections only if closed is given, and
// then calls it with the address of each that ends.
func newClient(config *tls.Config, closed func(address string)) *http.Client {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
		if err != nil || closed == nil {
			return conn, err
		}
		return &watchedConn{Conn: conn, ended: func() { closed(address) }}, nil
	}
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext: dial, TLSClientConfig: config, TLSHandshakeTimeout: dialTimeout,
			DisableKeepAlives: closed == nil, DisableCompression: true, IdleConnTimeout: 30 * time.Second, MaxIdleConnsPerHost: 4,
		},
	}
}

// watchedConn tells of the other side's hang-up, which is the earliest sign that
// a member has died. The transport always has a read pending, even when idle.
type watchedConn struct {
	net.Conn
	ended func()
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		c.ended()
	}
	return n, err
}

func post[Out, In any](ctx context.Context, client *http.Client, url string, in In) (out Out, err error) {
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	// Every call is safe to repeat. This lets the transport do so on a new
	// connection when a kept one turns out to be dead; nothing is sent for it.
	req.Header["Idempotency-Key"] = nil
	resp, err := client.Do(req) //nolint:bodyclose // Decode does.
	if err != nil {
		return out, err
	}
	return Decode[Out](resp)
}

// Decode reads and closes a reply of the API. An error body comes back as a
// *cluster.Failure.
func Decode[Out any](resp *http.Response) (out Out, err error) {
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return out, err
	}
	if resp.StatusCode != http.StatusOK {
		if failure := new(api.Failure); json.Unmarshal(body, failure) == nil && failure.Reason != "" {
			return out, failure
		}
		return out, fmt.Errorf("%w: it answers %d", errNotSupervisor, resp.StatusCode)
	}
	if json.Unmarshal(body, &out) != nil {
		return out, fmt.Errorf("%w: its answer is not JSON", errNotSupervisor)
	}
	return out, nil
}

var errNotSupervisor = errors.New("not a supervisor's API")

// explain reduces an error to a few words that stay the same from one attempt to
// the next, and keeps the whole as the cause.
func explain(err error) *wire.Fault {
	if ip, found := loopbackBehindName(err); found {
		return &wire.Fault{Kind: wire.NoAnswer, Message: fmt.Sprintf("connection refused, as the name leads to %s on the caller's machine", ip), Cause: err.Error()}
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	kind, words := wire.NoAnswer, "the connection failed"
	failure, refused := errors.AsType[*api.Failure](err)
	invalid, badCert := errors.AsType[x509.CertificateInvalidError](err)
	dns, badName := errors.AsType[*net.DNSError](err)
	errno, system := errors.AsType[syscall.Errno](err)
	network, isNetwork := errors.AsType[net.Error](err)
	_, badRecord := errors.AsType[tls.RecordHeaderError](err)
	_, badChain := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, tlsutil.ErrNotJoined):
		kind, words = wire.NotJoined, err.Error()
	case errors.Is(err, tlsutil.ErrForeignCA):
		kind, words = wire.OtherCluster, err.Error()
	case badCert && invalid.Reason == x509.Expired, refused && failure.Reason == problem.ClockSkew:
		return &wire.Fault{
			Kind: wire.ClocksDiffer, Message: "one side's certificate is not valid by the other's clock", Cause: err.Error(),
			Hint: "set the clocks of both machines, for example with `timedatectl set-ntp true`",
		}
	case refused:
		words = "it answers " + string(failure.Reason)
	case badName:
		words = "cannot resolve the name: " + dns.Err
	case system && errno != syscall.ECONNRESET && errno != syscall.EPIPE:
		words = errno.Error()
	case isNetwork && network.Timeout():
		words = "no answer in time"
	case badChain:
		words = "its certificate is not valid for this cluster and address"
	case badRecord, errors.Is(err, errNotSupervisor):
		words = errNotSupervisor.Error()
	case system, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		words = "the connection was closed"
	}
	return &wire.Fault{Kind: kind, Message: words, Cause: err.Error()}
}

// loopbackBehindName recognises a call to a host name that /etc/hosts gives an
// address such as 127.0.1.1, as Debian does for the machine's own name.
func loopbackBehindName(err error) (_ net.IP, found bool) {
	call, isCall := errors.AsType[*url.Error](err)
	dial, isDial := errors.AsType[*net.OpError](err)
	if !isCall || !isDial || !errors.Is(err, syscall.ECONNREFUSED) {
		return nil, false
	}
	target, err := url.Parse(call.URL)
	address, isTCP := dial.Addr.(*net.TCPAddr)
	if err != nil || !isTCP || target.Hostname() == "localhost" || net.ParseIP(target.Hostname()) != nil {
		return nil, false
	}
	return address.IP, address.IP.IsLoopback()
}

// skew returns by how much a remote time, read between two local ones, is surely
// ahead of them.
func skew(remote, sent, received time.Time) time.Duration {
	if ahead := remote.Sub(received); ahead > 0 {
		return ahead
	}
	return min(0, remote.Sub(sent))
}

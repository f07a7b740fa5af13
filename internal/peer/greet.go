package peer

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// ProofScheme begins the Authorization header of a greeting.
const ProofScheme = "Proof "

// ProvedHandshake is an introduction with the server's proof of the token.
type ProvedHandshake struct {
	wire.HandshakeReply
	Proof []byte `json:"proof"`
}

var errImpostor = errors.New("it did not prove that it knows the token")

// Handshake proves the token to each URL. It returns early once one hands over trust.
func (w *Monitor) Handshake(ctx context.Context, urls []string) []wire.HandshakeResult {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	results := make(chan wire.HandshakeResult, len(urls))
	for _, url := range urls {
		go func() { results <- w.handshake(ctx, url) }()
	}
	greetings := make([]wire.HandshakeResult, 0, len(urls))
	own := w.cfg.Self().ClusterID
	for range urls {
		g := <-results
		if greetings = append(greetings, g); len(g.Trust) > 0 && g.Skew.Abs() <= problem.MaxClockSkew && (own == 0 || own == g.Node.ClusterID) {
			break
		}
	}
	slices.SortFunc(greetings, func(a, b wire.HandshakeResult) int { return slices.Index(urls, a.URL) - slices.Index(urls, b.URL) })
	testhook.Point("greet", "after")
	return greetings
}

func (w *Monitor) handshake(ctx context.Context, url string) wire.HandshakeResult {
	sent := clock.Now()
	intro, err := w.exchangeProofs(ctx, url)
	failure, refused := errors.AsType[*api.Failure](err)
	g := wire.HandshakeResult{URL: url}
	switch {
	case errors.Is(err, tlsutil.ErrSelf), err == nil && intro.Node.Instance == w.cfg.Self().Instance:
		g.Self = true
	case err == nil:
		g.HandshakeReply, g.Skew = intro, skew(intro.Time, sent, clock.Now())
	case errors.Is(err, tlsutil.ErrForeignCA):
		g.Fault = &wire.Fault{
			Kind: wire.OtherCA, Message: url + " has another CA than the one that the token pins, so nothing was sent to it", Cause: err.Error(),
			Hint: "check the server setting, and compare the token with `supervisor token show` on a member",
		}
	case errors.Is(err, errImpostor), refused && failure.Reason == problem.TokenRejected:
		g.Fault = &wire.Fault{
			Kind: wire.WrongToken, Message: url + " does not have the same token as this node", Cause: err.Error(),
			Hint: "set token to the output of `supervisor token show` on a member, and restart. A proxy in between must pass TLS through",
		}
	case refused && failure.Reason == problem.TooManyRequests:
		g.Fault = &wire.Fault{
			Kind: wire.RateLimited, Message: url + " has had too many wrong credentials from this address",
			Hint: "check the token; this node keeps trying",
		}
	case refused && failure.Reason == problem.WaitingForServers:
		g.Fault = explain(tlsutil.ErrNotJoined)
	default:
		g.Fault = explain(err)
	}
	return g
}

// exchangeProofs uses a connection of its own, to which both proofs are bound.
// A new one each time also lets a load balancer pick another node.
func (w *Monitor) exchangeProofs(ctx context.Context, url string) (none wire.HandshakeReply, _ error) {
	key, token := w.cfg.Keys.ProofKey(), w.cfg.Keys.Token()
	conn, err := (&tls.Dialer{Config: w.cfg.Keys.HandshakeConfig()}).DialContext(ctx, "tcp", cluster.HostPort(url))
	if err != nil {
		return none, err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(clock.Now().AddDate(-100, 0, 0)) })()
	state := conn.(*tls.Conn).ConnectionState() //nolint:forcetypeassert // tls.Dialer says so.
	if w.cfg.Keys.IsOwn(&state) {
		sayGoodbye(ctx, conn, url)
		return none, tlsutil.ErrSelf
	}
	proof, err := key.CallerProof(&state)
	if err != nil {
		return none, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+PathHandshake, http.NoBody)
	if err != nil {
		return none, err
	}
	req.Header.Set("Authorization", ProofScheme+base64.StdEncoding.EncodeToString(proof))
	if err := req.Write(conn); err != nil {
		return none, err
	}
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, 2*maxReply)), req) //nolint:bodyclose // Decode does.
	if err != nil {
		return none, err
	}
	reply, err := Decode[ProvedHandshake](resp)
	if err != nil {
		return none, err
	}
	caHash := ""
	if len(reply.Trust) > 0 {
		authority, err := tlsutil.ParseAuthority(reply.Trust)
		if err != nil || !token.Accepts(authority.Token()) {
			return none, errImpostor
		}
		caHash = authority.CAHash()
	}
	if want, err := key.ServerProof(&state, caHash); err != nil || !hmac.Equal(want, reply.Proof) {
		return none, errImpostor
	}
	return reply.HandshakeReply, nil
}

// sayGoodbye ends a call to this node itself with a request. A caller that hangs
// up without one may be a member of some cluster, and would hold up the founding.
func sayGoodbye(ctx context.Context, conn net.Conn, url string) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url+PathAlive, http.NoBody)
	if err == nil && req.Write(conn) == nil {
		_, _ = conn.Read(make([]byte, 1))
	}
}

// awaitFounding holds a greeting while this node is about to found the cluster.
// The caller then learns of it at once, without a handshake for every poll.
func (w *Monitor) awaitFounding(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout/2)
	defer cancel()
	for ctx.Err() == nil {
		event, self := w.cfg.NextEvent(), w.cfg.Self()
		first := len(w.cfg.InitialServers) == 0 || w.cfg.InitialServers[0] == self.SupervisorURL
		if self.Phase != cluster.PhaseFounding && (!self.MayFound || !first) {
			return
		}
		select {
		case <-event:
		case <-ctx.Done():
		}
	}
}

// AnswerHandshake answers a caller that has proved the token on this connection.
func (w *Monitor) AnswerHandshake(ctx context.Context, conn *tls.ConnectionState) (reply ProvedHandshake, err error) {
	w.awaitFounding(ctx)
	self, near := w.cfg.Self(), w.PeerView()
	caHash := ""
	reply.HandshakeReply = wire.HandshakeReply{
		Node: self.NodeStatus, Time: clock.Now(), InitialServers: w.cfg.InitialServers, History: self.History,
		MayFound: self.MayFound && len(near.Claims) == 0, Unidentified: near.Unidentified,
	}
	// A founder keeps its CAs to itself until it is sure to stay one.
	if authority := w.cfg.Keys.Authority(); authority != nil && (self.Phase.IsMember() || self.Phase == cluster.PhaseJoining) {
		reply.Trust, reply.Members, caHash = authority.Trust(), self.Members, authority.CAHash()
	}
	reply.Proof, err = w.cfg.Keys.ProofKey().ServerProof(conn, caHash)
	return reply, err
}

package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/go-chi/chi/v5"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func (a *API) alive(w http.ResponseWriter, _ *http.Request) error {
	return writeText(w, []byte("pong"))
}

func (a *API) caCerts(w http.ResponseWriter, _ *http.Request) error {
	authority := a.Keys.Authority()
	if authority == nil {
		return problem.New(problem.WaitingForServers, "this node has no CA yet")
	}
	return writeText(w, authority.Serving.PEM())
}

// probe gives one answer for every cause, since anyone may ask.
func probe(good func(context.Context) bool, reason problem.Reason, otherwise string) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		// A caller that hangs up must not make the next one repeat the work.
		if !good(context.WithoutCancel(r.Context())) {
			return problem.New(reason, "%s", otherwise).Hintf("/db/info, with credentials, says why")
		}
		return writeText(w, []byte("ok"))
	}
}

func info(reporter Reporter, survey bool) handler {
	type reply struct {
		body    []byte
		failure *api.Failure
	}
	var reads shared[reply]
	return func(w http.ResponseWriter, r *http.Request) error {
		got := reads.do(func() reply {
			info, failure := reporter.Info(context.WithoutCancel(r.Context()), survey) // Others wait for it too.
			return reply{encode(info), failure}
		})
		if got.failure != nil {
			return got.failure
		}
		return writeEncoded(w, http.StatusOK, got.body)
	}
}

func metrics(reporter Reporter) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var text bytes.Buffer
		if err := reporter.Metrics(r.Context(), &text); err != nil {
			return err
		}
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_, _ = text.WriteTo(w)
		return nil
	}
}

func (a *API) register(w http.ResponseWriter, r *http.Request) error {
	body, err := readJSON[api.Registration](r)
	if err != nil {
		return err
	}
	cert, err := a.Keys.Register([]byte(body.Certificate))
	if err != nil {
		return err
	}
	if cert != nil {
		a.Issued()
		logging.Audit(a.log, "issue-certificate", actorOf(r), tlsutil.NameOf(cert), logging.Done).
			Str("role", string(tlsutil.RoleOf(cert))).Str("serial", cert.SerialNumber.Text(16)).Time("expires", cert.NotAfter).Msg("issued a certificate")
	}
	return writeJSON(w, http.StatusOK, api.Result{Changed: cert != nil, Message: "the certificate is noted"})
}

func (a *API) forget(w http.ResponseWriter, r *http.Request) error {
	name := chi.URLParam(r, "name")
	if err := cluster.CheckName(name); err != nil {
		return problem.Of(err, problem.BadRequest)
	}
	known, err := a.Keys.Forget(name)
	if err != nil {
		return err
	} else if !known {
		return writeJSON(w, http.StatusOK, api.Result{Message: "this node has no note of a certificate " + name})
	}
	a.Issued()
	logging.Audit(a.log, "forget-certificate", actorOf(r), name, logging.Done).Msg("no longer watches a certificate")
	return writeJSON(w, http.StatusOK, api.Result{Changed: true, Message: "no longer watching " + name + "; it stays valid until it expires"})
}

func (a *API) claim(w http.ResponseWriter, r *http.Request) error {
	claim, err := readJSON[wire.Notice](r)
	if err != nil {
		return err
	}
	if claim.ClusterID == 0 || cluster.CheckURL(claim.From) != nil {
		return problem.New(problem.BadRequest, "a claim needs a cluster ID and a URL")
	}
	return writeJSON(w, http.StatusOK, a.Peers.AnswerClaim(claim))
}

func (a *API) handshake(w http.ResponseWriter, r *http.Request) error {
	if err := a.checkProof(r); err != nil {
		return err
	}
	reply, err := a.Peers.AnswerHandshake(r.Context(), r.TLS)
	if err != nil {
		return err
	}
	if len(reply.Trust) > 0 {
		a.auditTrust(r)
	}
	return writeJSON(w, http.StatusOK, reply)
}

func (a *API) ping(w http.ResponseWriter, r *http.Request) error {
	hello, err := readJSON[wire.Ping](r)
	if err = cmp.Or(err, checkNodeStatus(hello.From)); err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, a.Peers.AnswerPing(r.Context(), hello))
}

func (a *API) membership(w http.ResponseWriter, r *http.Request) error {
	req, err := readJSON[wire.Request](r)
	if err = cmp.Or(err, checkNodeStatus(req.From)); err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, a.Node.Membership(r.Context(), req))
}

// checkNodeStatus keeps out of the member list what etcd would panic on.
func checkNodeStatus(c wire.NodeStatus) error {
	if err := errors.Join(cluster.CheckName(c.Name), cluster.CheckURL(c.SupervisorURL), cluster.CheckURL(c.PeerURL), cluster.CheckURL(c.ClientURL)); err != nil {
		return problem.New(problem.BadRequest, "the sender's name or URLs are not valid").Because(err.Error())
	}
	return nil
}

func (a *API) remove(w http.ResponseWriter, r *http.Request) error {
	target := chi.URLParam(r, "member")
	if err := cluster.CheckName(target); err != nil {
		return problem.Of(err, problem.BadRequest)
	}
	return command("force", func(ctx context.Context, force bool, actor string) (api.Result, error) {
		return a.Node.Remove(ctx, target, force, actor)
	})(w, r)
}

// command serves an operator's action that has one switch, a query parameter.
func command(option string, do func(ctx context.Context, on bool, actor string) (api.Result, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		on, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get(option), "false"))
		if err != nil {
			return problem.New(problem.BadRequest, "%s must be true or false", option)
		}
		result, err := do(r.Context(), on, actorOf(r))
		if err != nil {
			return err
		}
		return writeJSON(w, http.StatusOK, result)
	}
}

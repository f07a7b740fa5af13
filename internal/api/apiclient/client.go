// Package apiclient is how a command calls the daemon on its own machine.
package apiclient

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"syscall"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/peer"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// ErrNotRunning means that no daemon listens in the data directory.
var ErrNotRunning = errors.New("the supervisor is not running")

// Client calls the local daemon. The API's errors come back as *cluster.Failure.
type Client struct {
	dir  datadir.Dir
	http *http.Client
	// trusted means that the socket is in the data directory, where only the daemon
	// can have made it.
	trusted bool
}

// New returns a client for the daemon of a data directory.
func New(dir datadir.Dir) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return datadir.Dial(ctx, dir.APISocket()) }
	return &Client{dir: dir, trusted: true, http: &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
}

// Ping reports whether the daemon answers.
func (c *Client) Ping(ctx context.Context) error {
	resp, err := c.open(ctx, http.MethodGet, "/ping", "", http.NoBody)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// Info gets /db/info.
func (c *Client) Info(ctx context.Context) (api.Info, error) {
	return call[api.Info](ctx, c, http.MethodGet, api.PathInfo)
}

// Survey is Info after a call to every member.
func (c *Client) Survey(ctx context.Context) (api.Info, error) {
	return call[api.Info](ctx, c, http.MethodGet, api.PathSurvey)
}

// Remove removes a member, by name or ID.
func (c *Client) Remove(ctx context.Context, target string, force bool) (api.Result, error) {
	return call[api.Result](ctx, c, http.MethodDelete, api.PathMembers+url.PathEscape(target)+"?force="+strconv.FormatBool(force))
}

// Leave takes the node out of its cluster.
func (c *Client) Leave(ctx context.Context, purge bool) (api.Result, error) {
	return call[api.Result](ctx, c, http.MethodPost, api.PathLeave+"?purge="+strconv.FormatBool(purge))
}

// Rejoin has the node join again under a new member ID.
func (c *Client) Rejoin(ctx context.Context, force bool) (api.Result, error) {
	return call[api.Result](ctx, c, http.MethodPost, api.PathRejoin+"?force="+strconv.FormatBool(force))
}

// Register tells the daemon of a certificate that is being issued.
func (c *Client) Register(ctx context.Context, certPEM []byte) (api.Result, error) {
	return post[api.Result](ctx, c, api.PathCertificates, api.Registration{Certificate: string(certPEM)})
}

// Forget ends the watch on an issued certificate.
func (c *Client) Forget(ctx context.Context, name string) (api.Result, error) {
	return call[api.Result](ctx, c, http.MethodDelete, api.PathCertificates+"/"+url.PathEscape(name))
}

func post[Out, In any](ctx context.Context, c *Client, path string, in In) (none Out, _ error) {
	body, err := json.Marshal(in)
	if err != nil {
		return none, err
	}
	return send[Out](ctx, c, http.MethodPost, path, bytes.NewReader(body))
}

func call[Out any](ctx context.Context, c *Client, method, path string) (Out, error) {
	return send[Out](ctx, c, method, path, http.NoBody)
}

func send[Out any](ctx context.Context, c *Client, method, path string, body io.Reader) (none Out, _ error) {
	resp, err := c.open(ctx, method, path, "", body)
	if err != nil {
		return none, err
	}
	if !c.trusted {
		return peer.Decode[Out](resp)
	}
	// The limit on a stranger's reply would cut off a long list of snapshots.
	defer func() { _ = resp.Body.Close() }()
	var out Out
	if err := json.NewDecoder(resp.Body).Decode(&out); err != nil {
		return none, fmt.Errorf("read the supervisor's answer: %w", err)
	}
	return out, nil
}

// open returns the daemon's reply if that is a success.
func (c *Client) open(ctx context.Context, method, path, accept string, body io.Reader) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://supervisor"+path, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", accept)
	resp, err := c.http.Do(req)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("%w on %s", ErrNotRunning, c.dir)
	case err != nil:
		return nil, fmt.Errorf("call the supervisor on %s: %w", c.dir, errors.Unwrap(err))
	case resp.StatusCode != http.StatusOK:
		return nil, refusal(resp)
	}
	return resp, nil
}

// refusal is the error in an answer that is not 200.
func refusal(resp *http.Response) error {
	_, err := peer.Decode[struct{}](resp)
	if failure, ok := errors.AsType[*api.Failure](err); ok && failure.Message == api.NoSuchRoute {
		skew := problem.New(problem.VersionSkew, "the running supervisor is an older release, which lacks this command").
			Hintf("restart the service, so that it runs the installed release")
		// It stays a Failure, by which callers know that the daemon answered and did nothing.
		return api.NewFailure(failure.Code, skew)
	}
	return err
}

// Snapshots lists the daemon's snapshots.
func (c *Client) Snapshots(ctx context.Context) (snapshot.Listing, error) {
	return call[snapshot.Listing](ctx, c, http.MethodGet, api.PathSnapshots)
}

// Save has the daemon take a snapshot: where it keeps them, or as the given object.
func (c *Client) Save(ctx context.Context, object string, report snapshot.Report) (snapshot.Saved, error) {
	return follow[snapshot.Saved](ctx, c, api.PathLocalSnapshot+"?location="+url.QueryEscape(object), report)
}

// Stream begins a snapshot that the caller will store at location.
func (c *Client) Stream(ctx context.Context, location string) (live snapshot.Live, _ error) {
	resp, err := c.open(ctx, http.MethodGet, api.PathLocalSnapshot+"?location="+url.QueryEscape(location), "", http.NoBody) //nolint:bodyclose // The caller does.
	if err != nil {
		return live, err
	}
	_ = live.ClusterID.UnmarshalText([]byte(resp.Header.Get(api.ClusterHeader)))
	live.ReadCloser, live.Size = resp.Body, resp.ContentLength
	return live, nil
}

// Object opens a snapshot in S3 through the daemon.
func (c *Client) Object(ctx context.Context, location string, withKeys bool) (snapshot.Source, error) {
	query := url.Values{"location": {location}, "keys": {strconv.FormatBool(withKeys)}}
	resp, err := c.open(ctx, http.MethodGet, api.PathLocalObject+"?"+query.Encode(), "", http.NoBody)
	if err != nil {
		return snapshot.Source{}, err
	}
	p, err := snapshot.ReadPreamble(resp.Body)
	if err != nil {
		_ = resp.Body.Close()
		return snapshot.Source{}, err
	}
	return *p.Source, nil
}

// Plan prepares to restore the source or, if that is nil, to force a quorum.
func (c *Client) Plan(ctx context.Context, source *snapshot.Source, token tlsutil.Token, report snapshot.Report) (api.RecoveryPlan, error) {
	line, err := json.Marshal(snapshot.Preamble{Source: source, Token: token.Reveal()})
	if err != nil {
		return api.RecoveryPlan{}, err
	}
	body := io.Reader(bytes.NewReader(append(line, '\n')))
	if source != nil {
		body = io.MultiReader(body, report.Meter("reading the snapshot", source, source.Size))
	}
	return send[api.RecoveryPlan](ctx, c, http.MethodPost, api.PathLocalRecovery, body)
}

// Carry carries out a plan.
func (c *Client) Carry(ctx context.Context, plan api.RecoveryPlan, report snapshot.Report) (api.Recovered, error) {
	return follow[api.Recovered](ctx, c, api.PathLocalRecovery+"/"+plan.ID, report)
}

// Withdraw drops a plan. If that fails, the plan expires.
func (c *Client) Withdraw(ctx context.Context, plan api.RecoveryPlan) {
	_, _ = call[struct{}](ctx, c, http.MethodDelete, api.PathLocalRecovery+"/"+plan.ID)
}

// Defragment defragments every voter.
func (c *Client) Defragment(ctx context.Context, report snapshot.Report) (api.DefragmentedAll, error) {
	return follow[api.DefragmentedAll](ctx, c, api.PathDefrag, report)
}

// Compact drops all history, and frees the space.
func (c *Client) Compact(ctx context.Context, report snapshot.Report) (api.Compacted, error) {
	return follow[api.Compacted](ctx, c, api.PathCompact, report)
}

func follow[Out any](ctx context.Context, c *Client, path string, report snapshot.Report) (none Out, _ error) {
	resp, err := c.open(ctx, http.MethodPost, path, api.ProgressType, http.NoBody)
	if err != nil {
		return none, err
	}
	defer func() { _ = resp.Body.Close() }()
	return readProgress[Out](resp.Body, report)
}

func readProgress[T any](body io.Reader, report snapshot.Report) (none T, _ error) {
	for decoder := json.NewDecoder(body); ; {
		var u api.Update[T]
		switch err := decoder.Decode(&u); {
		case err != nil:
			return none, fmt.Errorf("the supervisor went away before it answered: %w", err)
		case u.Failure != nil:
			return none, u.Failure
		case u.Result != nil:
			return *u.Result, nil
		case u.Progress != nil:
			report(*u.Progress)
		}
	}
}

// StatusSocket is where commands find a daemon that cannot put its usual socket
// into the data directory. The name is abstract: it is on no disk.
func StatusSocket(dir datadir.Dir) string {
	return fmt.Sprintf("@etcd-supervisor/%x", sha256.Sum256([]byte(dir)))
}

// standbyTimeout bounds the question to a socket that anybody may have opened.
const standbyTimeout = 5 * time.Second

// AskStandby returns /db/info of a daemon that waits for this data directory, or
// nil if none does.
//
// Any user can open a socket of that name. So nothing is sent to it but this
// question, and nothing is believed of it but a failure.
func AskStandby(ctx context.Context, dir datadir.Dir) *api.Failure {
	ctx, cancel := context.WithTimeout(ctx, standbyTimeout)
	defer cancel()
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", StatusSocket(dir))
	}
	client := &Client{dir: dir, http: &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
	_, err := client.Info(ctx)
	if failure, failed := errors.AsType[*api.Failure](err); failed && len(failure.Problems) > 0 {
		return failure
	}
	return nil
}

// Explain returns the reason behind ErrNotRunning, if the data directory's disk is
// that reason. Any other error is returned as it is.
func (c *Client) Explain(ctx context.Context, err error) error {
	if !errors.Is(err, ErrNotRunning) {
		return err
	}
	if failure := AskStandby(ctx, c.dir); failure != nil {
		return failure
	}
	if trouble := datadir.Absent(string(c.dir)); trouble != nil {
		return api.NewFailure(http.StatusServiceUnavailable, trouble)
	}
	return err
}

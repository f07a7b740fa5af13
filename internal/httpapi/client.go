package httpapi

import (
	"bytes"
	"context"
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

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/peer"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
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

// NewClient returns a client for the daemon of a data directory.
func NewClient(dir datadir.Dir) *Client {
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
	return call[api.Info](ctx, c, http.MethodGet, PathInfo)
}

// Survey is Info after a call to every member.
func (c *Client) Survey(ctx context.Context) (api.Info, error) {
	return call[api.Info](ctx, c, http.MethodGet, PathSurvey)
}

// Remove removes a member, by name or ID.
func (c *Client) Remove(ctx context.Context, target string, force bool) (api.Result, error) {
	return call[api.Result](ctx, c, http.MethodDelete, PathMembers+url.PathEscape(target)+"?force="+strconv.FormatBool(force))
}

// Leave takes the node out of its cluster.
func (c *Client) Leave(ctx context.Context, purge bool) (api.Result, error) {
	return call[api.Result](ctx, c, http.MethodPost, PathLeave+"?purge="+strconv.FormatBool(purge))
}

// Rejoin has the node join again under a new member ID.
func (c *Client) Rejoin(ctx context.Context, force bool) (api.Result, error) {
	return call[api.Result](ctx, c, http.MethodPost, PathRejoin+"?force="+strconv.FormatBool(force))
}

// Register tells the daemon of a certificate that is being issued.
func (c *Client) Register(ctx context.Context, certPEM []byte) (api.Result, error) {
	return post[api.Result](ctx, c, PathCertificates, registration{string(certPEM)})
}

// Forget ends the watch on an issued certificate.
func (c *Client) Forget(ctx context.Context, name string) (api.Result, error) {
	return call[api.Result](ctx, c, http.MethodDelete, PathCertificates+"/"+url.PathEscape(name))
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
	if failure, ok := errors.AsType[*api.Failure](err); ok && failure.Message == noSuchRoute {
		skew := problem.New(problem.VersionSkew, "the running supervisor is an older release, which lacks this command").
			Hintf("restart the service, so that it runs the installed release")
		// It stays a Failure, by which callers know that the daemon answered and did nothing.
		return api.NewFailure(failure.Code, skew)
	}
	return err
}

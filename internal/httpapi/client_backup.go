package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// Snapshots lists the daemon's snapshots.
func (c *Client) Snapshots(ctx context.Context) (snapshot.Listing, error) {
	return call[snapshot.Listing](ctx, c, http.MethodGet, PathSnapshots)
}

// Save has the daemon take a snapshot: where it keeps them, or as the given object.
func (c *Client) Save(ctx context.Context, object string, report snapshot.Report) (snapshot.Saved, error) {
	return follow[snapshot.Saved](ctx, c, pathLocalSnapshot+"?location="+url.QueryEscape(object), report)
}

// Stream begins a snapshot that the caller will store at location.
func (c *Client) Stream(ctx context.Context, location string) (live snapshot.Live, _ error) {
	resp, err := c.open(ctx, http.MethodGet, pathLocalSnapshot+"?location="+url.QueryEscape(location), "", http.NoBody) //nolint:bodyclose // The caller does.
	if err != nil {
		return live, err
	}
	_ = live.ClusterID.UnmarshalText([]byte(resp.Header.Get(clusterHeader)))
	live.ReadCloser, live.Size = resp.Body, resp.ContentLength
	return live, nil
}

// Object opens a snapshot in S3 through the daemon.
func (c *Client) Object(ctx context.Context, location string, withKeys bool) (snapshot.Source, error) {
	query := url.Values{"location": {location}, "keys": {strconv.FormatBool(withKeys)}}
	resp, err := c.open(ctx, http.MethodGet, pathLocalObject+"?"+query.Encode(), "", http.NoBody)
	if err != nil {
		return snapshot.Source{}, err
	}
	p, err := readPreamble(resp.Body)
	if err != nil {
		_ = resp.Body.Close()
		return snapshot.Source{}, err
	}
	return *p.Source, nil
}

// Plan prepares to restore the source or, if that is nil, to force a quorum.
func (c *Client) Plan(ctx context.Context, source *snapshot.Source, token tlsutil.Token, report snapshot.Report) (api.RecoveryPlan, error) {
	line, err := json.Marshal(preamble{Source: source, Token: token.Reveal()})
	if err != nil {
		return api.RecoveryPlan{}, err
	}
	body := io.Reader(bytes.NewReader(append(line, '\n')))
	if source != nil {
		body = io.MultiReader(body, report.Meter("reading the snapshot", source, source.Size))
	}
	return send[api.RecoveryPlan](ctx, c, http.MethodPost, pathLocalRecovery, body)
}

// Carry carries out a plan.
func (c *Client) Carry(ctx context.Context, plan api.RecoveryPlan, report snapshot.Report) (api.Recovered, error) {
	return follow[api.Recovered](ctx, c, pathLocalRecovery+"/"+plan.ID, report)
}

// Withdraw drops a plan. If that fails, the plan expires.
func (c *Client) Withdraw(ctx context.Context, plan api.RecoveryPlan) {
	_, _ = call[struct{}](ctx, c, http.MethodDelete, pathLocalRecovery+"/"+plan.ID)
}

// Defragment defragments every voter.
func (c *Client) Defragment(ctx context.Context, report snapshot.Report) (api.DefragmentedAll, error) {
	return follow[api.DefragmentedAll](ctx, c, PathDefrag, report)
}

// Compact drops all history, and frees the space.
func (c *Client) Compact(ctx context.Context, report snapshot.Report) (api.Compacted, error) {
	return follow[api.Compacted](ctx, c, PathCompact, report)
}

func follow[Out any](ctx context.Context, c *Client, path string, report snapshot.Report) (none Out, _ error) {
	resp, err := c.open(ctx, http.MethodPost, path, progressType, http.NoBody)
	if err != nil {
		return none, err
	}
	defer func() { _ = resp.Body.Close() }()
	return readProgress[Out](resp.Body, report)
}

package apiclient

import (
	"context"
	"net/http"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/peer"
)

// Ping returns nil if the daemon answers.
func (c *Client) Ping(ctx context.Context) error {
	resp, err := c.open(ctx, http.MethodGet, peer.PathAlive, "", http.NoBody)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

// Info returns the state of the node and its cluster, from /db/info.
func (c *Client) Info(ctx context.Context) (api.Info, error) {
	return call[api.Info](ctx, c, http.MethodGet, api.PathInfo)
}

// Survey is Info after every member has been asked to prove that it serves.
func (c *Client) Survey(ctx context.Context) (api.Info, error) {
	return call[api.Info](ctx, c, http.MethodGet, api.PathSurvey)
}

package apiclient

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
)

// Remove removes a member, by name or ID.
func (c *Client) Remove(ctx context.Context, target string, force bool) (api.Result, error) {
	path := api.PathMembers + url.PathEscape(target) + "?force=" + strconv.FormatBool(force)
	return call[api.Result](ctx, c, http.MethodDelete, path)
}

// Leave takes the node out of its cluster.
func (c *Client) Leave(ctx context.Context, purge bool) (api.Result, error) {
	return call[api.Result](ctx, c, http.MethodPost, api.PathLeave+"?purge="+strconv.FormatBool(purge))
}

// Rejoin has the node join again under a new member ID.
func (c *Client) Rejoin(ctx context.Context, force bool) (api.Result, error) {
	return call[api.Result](ctx, c, http.MethodPost, api.PathRejoin+"?force="+strconv.FormatBool(force))
}

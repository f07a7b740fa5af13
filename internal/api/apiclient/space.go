package apiclient

import (
	"context"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
)

// Defragment defragments every voter.
func (c *Client) Defragment(ctx context.Context, report snapshot.Report) (api.DefragmentedAll, error) {
	return follow[api.DefragmentedAll](ctx, c, api.PathDefrag, report)
}

// Compact drops all history, and frees the space.
func (c *Client) Compact(ctx context.Context, report snapshot.Report) (api.Compacted, error) {
	return follow[api.Compacted](ctx, c, api.PathCompact, report)
}

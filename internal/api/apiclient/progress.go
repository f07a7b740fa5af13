package apiclient

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
)

// follow starts long work, and passes its progress to report until the result or a failure arrives.
func follow[Out any](ctx context.Context, c *Client, path string, report snapshot.Report) (Out, error) {
	var none Out
	resp, err := c.open(ctx, http.MethodPost, path, api.ProgressType, http.NoBody)
	if err != nil {
		return none, err
	}
	defer func() { _ = resp.Body.Close() }()

	decoder := json.NewDecoder(resp.Body)
	for {
		var update api.Update[Out]
		if err := decoder.Decode(&update); err != nil {
			return none, fmt.Errorf("the connection to the supervisor ended before it answered: %w", err)
		}
		switch {
		case update.Failure != nil:
			return none, update.Failure
		case update.Result != nil:
			return *update.Result, nil
		case update.Progress != nil:
			report(*update.Progress)
		}
	}
}

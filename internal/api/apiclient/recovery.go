package apiclient

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// Plan prepares to restore the source or, if that is nil, to force a quorum. The request's body is one line of JSON,
// followed by the snapshot itself.
func (c *Client) Plan(
	ctx context.Context, source *snapshot.Source, token tlsutil.Token, report snapshot.Report,
) (api.RecoveryPlan, error) {
	preamble, err := json.Marshal(snapshot.Preamble{Source: source, Token: token.Reveal()})
	if err != nil {
		return api.RecoveryPlan{}, err
	}
	var body io.Reader = bytes.NewReader(append(preamble, '\n'))
	if source != nil {
		body = io.MultiReader(body, report.Meter("reading the snapshot", source, source.Size))
	}
	return send[api.RecoveryPlan](ctx, c, http.MethodPost, api.PathLocalRecovery, body)
}

// Carry carries out a plan.
func (c *Client) Carry(ctx context.Context, plan api.RecoveryPlan, report snapshot.Report) (api.Recovered, error) {
	return follow[api.Recovered](ctx, c, api.PathLocalRecovery+"/"+plan.ID, report)
}

// Withdraw drops a plan. A failure does no harm, since the plan expires by itself.
func (c *Client) Withdraw(ctx context.Context, plan api.RecoveryPlan) {
	_, _ = call[struct{}](ctx, c, http.MethodDelete, api.PathLocalRecovery+"/"+plan.ID)
}

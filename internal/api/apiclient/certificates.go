package apiclient

import (
	"context"
	"net/http"
	"net/url"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
)

// Register tells the daemon of a certificate that is being issued, so that it warns before that expires.
func (c *Client) Register(ctx context.Context, certPEM []byte) (api.Result, error) {
	return post[api.Result](ctx, c, api.PathCertificates, api.Registration{Certificate: string(certPEM)})
}

// Forget ends the warnings about an issued certificate.
func (c *Client) Forget(ctx context.Context, name string) (api.Result, error) {
	return call[api.Result](ctx, c, http.MethodDelete, api.PathCertificates+"/"+url.PathEscape(name))
}

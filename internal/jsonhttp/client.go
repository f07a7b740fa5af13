package jsonhttp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// ErrNotJSON means that a reply had status 200, but not the JSON that the caller expects.
var ErrNotJSON = errors.New("its answer is not JSON")

// Client holds the rules for calls to one kind of server. It is a small value, and safe for concurrent use.
type Client struct {
	// HTTP makes the connections.
	HTTP *http.Client
	// MaxReply is how many bytes of a reply are read. Zero means all, and is only for a server that is trusted.
	MaxReply int64
	// Repeatable says that every call is safe to repeat. The transport then repeats a call on a new connection when
	// a kept one turns out to be dead.
	Repeatable bool
	// Refusal turns a reply whose status is not 200 into an error. It must be set, and must not return nil.
	Refusal func(status int, body []byte) error
	// NoAnswer, if set, rewords the error of a call that brought no reply. Its argument is a *url.Error.
	NoAnswer func(error) error
}

// Call posts in as JSON, and decodes the reply.
func Call[Out, In any](ctx context.Context, client Client, url string, in In) (Out, error) {
	resp, err := Post(ctx, client, url, in) //nolint:bodyclose // Decode closes it.
	if err != nil {
		var none Out
		return none, err
	}
	return Decode[Out](client, resp)
}

// Post posts in as JSON, and returns the reply if that is a success. The caller closes its body.
func Post[In any](ctx context.Context, client Client, url string, in In) (*http.Response, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return client.Do(req)
}

// Do sends a request, and returns the reply if that is a success. The caller closes its body.
func (c Client) Do(req *http.Request) (*http.Response, error) {
	if c.Repeatable {
		// net/http takes the presence of this key as leave to repeat a POST. With a nil value, no header is sent.
		req.Header["Idempotency-Key"] = nil
	}
	resp, err := c.HTTP.Do(req) //nolint:gosec // The callers choose the URL.
	if err != nil && c.NoAnswer != nil {
		return nil, c.NoAnswer(err)
	}
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, c.refused(resp)
	}
	return resp, nil
}

// Decode reads and closes a reply. It also takes one that did not come from Do, and checks its status.
func Decode[Out any](client Client, resp *http.Response) (Out, error) {
	var out Out
	if resp.StatusCode != http.StatusOK {
		return out, client.refused(resp)
	}
	body, err := client.readAndClose(resp)
	if err != nil {
		return out, err
	}
	if err := json.Unmarshal(body, &out); err != nil {
		return out, fmt.Errorf("%w: %w", ErrNotJSON, err)
	}
	return out, nil
}

// refused closes a reply that is no success, and returns the error in it.
func (c Client) refused(resp *http.Response) error {
	body, err := c.readAndClose(resp)
	if err != nil {
		return err
	}
	return c.Refusal(resp.StatusCode, body)
}

func (c Client) readAndClose(resp *http.Response) ([]byte, error) {
	defer func() { _ = resp.Body.Close() }()
	if c.MaxReply == 0 {
		return io.ReadAll(resp.Body)
	}
	return io.ReadAll(io.LimitReader(resp.Body, c.MaxReply))
}

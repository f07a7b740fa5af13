package apiclient

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// The limits on the question to a status socket, which anybody may have opened.
const (
	standbyTimeout  = 5 * time.Second
	maxStandbyReply = 1 << 20
)

// StatusSocket is where commands find a daemon that cannot put its usual socket into the data directory. The name is
// abstract, which means that it is on no disk.
func StatusSocket(dir datadir.Dir) string {
	return fmt.Sprintf("@etcd-supervisor/%x", sha256.Sum256([]byte(dir)))
}

// AskStandby returns /db/info of a daemon that waits for this data directory, or nil if none does.
//
// Any user can open a socket of that name. So nothing is sent to it but this question, and nothing is believed of it
// but a failure.
func AskStandby(ctx context.Context, dir datadir.Dir) *api.Failure {
	ctx, cancel := context.WithTimeout(ctx, standbyTimeout)
	defer cancel()
	client := newClient(dir, func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", StatusSocket(dir))
	})
	client.calls.MaxReply = maxStandbyReply
	_, err := client.Info(ctx)
	if failure, failed := errors.AsType[*api.Failure](err); failed && len(failure.Problems) > 0 {
		return failure
	}
	return nil
}

// Explain returns the reason behind ErrNotRunning, if the data directory's disk is that reason. Any other error is
// returned as it is.
func (c *Client) Explain(ctx context.Context, err error) error {
	if !errors.Is(err, ErrNotRunning) {
		return err
	}
	if failure := AskStandby(ctx, c.dir); failure != nil {
		return failure
	}
	if absent := datadir.Absent(string(c.dir)); absent != nil {
		return api.NewFailure(http.StatusServiceUnavailable, absent)
	}
	return err
}

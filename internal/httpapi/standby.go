package httpapi

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// NewStandbyServer returns the API of a daemon that cannot use its data directory.
// It reports, and does nothing else.
func NewStandbyServer(reporter Reporter, keys *tlsutil.Keyring, logger zerolog.Logger) *http.Server {
	a := &API{Services: Services{Keys: keys}, failures: newLimiter(), log: logger}
	routes := a.reportRoutes(reporter)
	routes.NotFound(handle(func(http.ResponseWriter, *http.Request) error {
		return problem.New(problem.DataDirUnavailable, "this node cannot use its data directory").
			Hintf("/db/info, with credentials, says why")
	}))
	return newServer(routes, logger)
}

// statusSocket is where commands find a daemon that cannot put its usual socket
// into the data directory. The name is abstract: it is on no disk.
func statusSocket(dir datadir.Dir) string {
	return fmt.Sprintf("@etcd-supervisor/%x", sha256.Sum256([]byte(dir)))
}

// ListenForStatus opens the socket that AskStandby calls.
func ListenForStatus(ctx context.Context, dir datadir.Dir) (net.Listener, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "unix", statusSocket(dir))
	if err != nil {
		return nil, err
	}
	return ownUserOnly{l}, nil
}

// ownUserOnly takes the place of a file's mode, which an abstract socket lacks.
type ownUserOnly struct{ net.Listener }

func (l ownUserOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if uid, known := peerUser(conn); known && (uid == 0 || uid == os.Geteuid()) {
			return conn, nil
		}
		_ = conn.Close()
	}
}

// AskStandby returns /db/info of a daemon that waits for this data directory, or
// nil if none does.
//
// Any user can open a socket of that name. So nothing is sent to it but this
// question, and nothing is believed of it but a failure.
func AskStandby(ctx context.Context, dir datadir.Dir) *api.Failure {
	ctx, cancel := context.WithTimeout(ctx, HeaderTimeout)
	defer cancel()
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", statusSocket(dir))
	}
	client := &Client{dir: dir, http: &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
	_, err := client.Info(ctx)
	if failure, failed := errors.AsType[*api.Failure](err); failed && len(failure.Problems) > 0 {
		return failure
	}
	return nil
}

// Explain returns the reason behind ErrNotRunning, if the data directory's disk is
// that reason. Any other error is returned as it is.
func (c *Client) Explain(ctx context.Context, err error) error {
	if !errors.Is(err, ErrNotRunning) {
		return err
	}
	if failure := AskStandby(ctx, c.dir); failure != nil {
		return failure
	}
	if trouble := datadir.Absent(string(c.dir)); trouble != nil {
		return AsFailure(trouble)
	}
	return err
}

package httpapi

import (
	"context"
	"net"
	"net/http"
	"os"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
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

// ListenForStatus opens the socket that AskStandby calls.
func ListenForStatus(ctx context.Context, dir datadir.Dir) (net.Listener, error) {
	l, err := new(net.ListenConfig).Listen(ctx, "unix", apiclient.StatusSocket(dir))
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

package httpapi

import (
	"context"
	"net"
	"os"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// ListenForStatus opens the socket on which a daemon without a data directory answers apiclient.AskStandby.
func ListenForStatus(ctx context.Context, dir datadir.Dir) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", apiclient.StatusSocket(dir))
	if err != nil {
		return nil, err
	}
	return ownUserOnly{listener}, nil
}

// ownUserOnly accepts only root and the daemon's own user. An abstract socket has no file mode that could do that.
type ownUserOnly struct{ net.Listener }

func (l ownUserOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if uid, known := userAtOtherEnd(conn); known && (uid == 0 || uid == os.Geteuid()) {
			return conn, nil
		}
		_ = conn.Close()
	}
}

package peer

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
)

// PeerPortResponder answers on the peer port in etcd's place, until stop is called. The
// members ring it before they admit this node, which proves both that they can
// reach the port and that no other member is behind it.
func (w *Monitor) PeerPortResponder(ctx context.Context, address string) (stop func(), err error) {
	config, err := w.cfg.Keys.PeerConfig()
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	server := &http.Server{
		ReadHeaderTimeout: dialTimeout, ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
			// A wiped node also gets raft's calls for its former member here. This
			// status is one that etcd takes for neither success nor its own removal.
			rw.Header().Set(instanceHeader, string(w.cfg.Self().Instance))
			rw.WriteHeader(http.StatusServiceUnavailable)
		}),
	}
	go func() { _ = server.Serve(tls.NewListener(listener, config)) }()
	return func() {
		_ = listener.Close()
		_ = server.Close()
	}, nil
}

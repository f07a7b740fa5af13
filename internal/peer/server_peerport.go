package peer

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
)

// PeerPortResponder answers on the peer port in etcd's place, until stop is called. The members dial it before they
// admit this node. That proves both that they can reach the port and that no other member is behind it.
func (s *Server) PeerPortResponder(ctx context.Context, address string) (stop func(), err error) {
	config, err := s.cfg.Keys.PeerConfig()
	if err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(s.answerDial),
		ReadHeaderTimeout: dialTimeout,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	go func() { _ = server.Serve(tls.NewListener(listener, config)) }()
	return func() {
		// The server closes the listener only once Serve has begun, and etcd needs the port as soon as stop returns.
		_ = listener.Close()
		_ = server.Close()
	}, nil
}

// answerDial also gets raft's calls for the member that this node was before its disk was wiped. So it answers with a
// status that etcd takes for neither success nor its own removal.
func (s *Server) answerDial(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set(instanceHeader, string(s.cfg.Self().Instance))
	w.WriteHeader(http.StatusServiceUnavailable)
}

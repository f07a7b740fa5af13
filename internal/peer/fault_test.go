package peer

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"syscall"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/jsonhttp"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func refusal(reason problem.Reason) error {
	return api.NewFailure(reason.HTTPStatus(), problem.New(reason, "no"))
}

// dialError is the error of a call to a host, which has led to an IP address.
func dialError(host, ip string, errno syscall.Errno) error {
	dial := &net.OpError{Op: "dial", Addr: &net.TCPAddr{IP: net.ParseIP(ip)}, Err: os.NewSyscallError("connect", errno)}
	return &url.Error{Op: "Post", URL: urlOf(host), Err: dial}
}

func TestFaultOf(t *testing.T) {
	const (
		clocks = "one side's certificate is not valid by the other's clock"
		closed = "the connection was closed"
		notAPI = "not a supervisor's API"
	)
	expired := &tls.CertificateVerificationError{Err: x509.CertificateInvalidError{Reason: x509.Expired}}
	tests := []struct {
		err     error
		kind    wire.FaultKind
		message string
	}{
		{&url.Error{Err: tlsutil.ErrNotJoined}, wire.NotJoined, tlsutil.ErrNotJoined.Error()},
		{&url.Error{Err: tlsutil.ErrForeignCA}, wire.OtherCluster, tlsutil.ErrForeignCA.Error()},
		{expired, wire.ClocksDiffer, clocks},
		{refusal(problem.ClockSkew), wire.ClocksDiffer, clocks},
		{refusal(problem.Unauthorized), wire.NoAnswer, "it answers Unauthorized"},
		{&net.DNSError{Err: "i/o timeout", IsTimeout: true}, wire.NoAnswer, "cannot resolve the name: i/o timeout"},
		{dialError("127.0.0.1", "127.0.0.1", syscall.ECONNREFUSED), wire.NoAnswer, "connection refused"},
		{dialError("localhost", "127.0.0.1", syscall.ECONNREFUSED), wire.NoAnswer, "connection refused"},
		{dialError("b", "192.0.2.1", syscall.ECONNREFUSED), wire.NoAnswer, "connection refused"},
		{
			dialError("b", "127.0.1.1", syscall.ECONNREFUSED), wire.NoAnswer,
			"connection refused, because the name resolves to 127.0.1.1 on the caller's machine",
		},
		{dialError("b", "192.0.2.1", syscall.EHOSTUNREACH), wire.NoAnswer, "no route to host"},
		{&url.Error{Err: context.DeadlineExceeded}, wire.NoAnswer, "no answer in time"},
		{
			&tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}, wire.NoAnswer,
			"its certificate is not valid for this cluster and address",
		},
		{tls.RecordHeaderError{}, wire.NoAnswer, notAPI},
		{jsonhttp.APIFailure(http.StatusBadGateway, nil), wire.NoAnswer, notAPI},
		{withoutReplyText(jsonhttp.ErrNotJSON), wire.NoAnswer, notAPI},
		{syscall.ECONNRESET, wire.NoAnswer, closed},
		{syscall.EPIPE, wire.NoAnswer, closed},
		{io.EOF, wire.NoAnswer, closed},
		{io.ErrUnexpectedEOF, wire.NoAnswer, closed},
		{errors.New("anything else"), wire.NoAnswer, "the connection failed"},
	}
	for _, test := range tests {
		fault := faultOf(test.err)
		if fault.Kind != test.kind || fault.Message != test.message || fault.Cause == "" {
			t.Errorf("%v: got %+v, want kind %d and %q", test.err, *fault, test.kind, test.message)
		}
	}
}

func TestHandshakeFaultOf(t *testing.T) {
	tests := []struct {
		err  error
		kind wire.FaultKind
	}{
		{tlsutil.ErrForeignCA, wire.OtherCA},
		{errNoProof, wire.WrongToken},
		{refusal(problem.TokenRejected), wire.WrongToken},
		{refusal(problem.TooManyRequests), wire.RateLimited},
		{refusal(problem.WaitingForServers), wire.NotJoined},
		{tlsutil.ErrNotJoined, wire.NotJoined},
		{io.EOF, wire.NoAnswer},
	}
	for _, test := range tests {
		if fault := handshakeFaultOf(urlOf("b"), test.err); fault.Kind != test.kind {
			t.Errorf("%v: got %+v, want kind %d", test.err, *fault, test.kind)
		}
	}
}

package snapshot

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sys/unix"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
)

// stallTimeout ends a call, or a transfer that moves no byte for so long.
const stallTimeout = time.Minute

var errStalled = errors.New("the S3 server has not answered for " + stallTimeout.String())

// bucket is one S3 client. Credentials and the CA are read anew for each, so that
// renewing them needs no restart.
type bucket struct {
	*minio.Client
	name      string
	transport *http.Transport
	// patience is stallTimeout, but for tests.
	patience time.Duration
}

func openBucket(s config.S3, name string) (*bucket, error) {
	scheme, host, _ := strings.Cut(cmp.Or(s.Endpoint, "https://s3.amazonaws.com"), "://")
	secure := scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: 30 * time.Second, Control: keepLittleUnsent}
	transport.DialContext = dialer.DialContext
	if s.CAFile != "" && secure {
		text, err := os.ReadFile(s.CAFile)
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("s3-ca-file %s: %w", s.CAFile, cmp.Or(err, errors.New("it holds no certificate")))
		}
	}
	region := cmp.Or(s.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
	keys, err := findCredentials(s.InstanceRole, region)
	if err != nil {
		return nil, err
	}
	lookups := map[config.BucketLookup]minio.BucketLookupType{
		config.LookupDNS:  minio.BucketLookupDNS,
		config.LookupPath: minio.BucketLookupPath,
	}
	client, err := minio.New(host, &minio.Options{
		Creds: keys, Secure: secure, Region: region, BucketLookup: lookups[s.Lookup], Transport: transport, MaxRetries: 3,
	})
	return &bucket{Client: client, name: name, transport: transport, patience: stallTimeout}, err
}

func (b *bucket) close() { b.transport.CloseIdleConnections() }

// keepLittleUnsent makes a write wait for the wire. The kernel would else take
// megabytes at once, and a slow link would seem to stand still while it sends them.
func keepLittleUnsent(_, _ string, conn syscall.RawConn) error {
	return conn.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 64<<10) // Fast links do without.
	})
}

// unlessStalled returns a context that ends when moved is not called for too long.
func (b *bucket) unlessStalled(ctx context.Context) (_ context.Context, moved, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(b.patience, func() { cancel(errStalled) })
	moved = func() { timer.Reset(b.patience) }
	stop = func() {
		timer.Stop()
		cancel(nil)
	}
	return ctx, moved, stop
}

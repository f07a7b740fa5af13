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

const (
	// s3Timeout limits a short call. A transfer may take any time, and ends only when it has
	// moved no byte for this long.
	s3Timeout     = time.Minute
	s3DialTimeout = 30 * time.Second
	s3MaxRetries  = 3
	// maxUnsentBytes is how much the kernel may accept from a write without having sent it.
	maxUnsentBytes = 64 << 10

	defaultEndpoint = "https://s3.amazonaws.com"
)

var errS3Silent = errors.New("the S3 server has not answered for " + s3Timeout.String())

// bucket is an S3 client for one bucket. Each piece of work opens its own, and so reads the
// credentials and the CA again. Renewing those therefore needs no restart.
type bucket struct {
	*minio.Client
	name      string
	transport *http.Transport
	// silenceLimit is s3Timeout, except in tests.
	silenceLimit time.Duration
}

func openBucket(settings config.S3, name string) (*bucket, error) {
	scheme, host, _ := strings.Cut(cmp.Or(settings.Endpoint, defaultEndpoint), "://")
	secure := scheme == "https"
	transport, err := newTransport(secure, settings.CAFile)
	if err != nil {
		return nil, err
	}
	region := cmp.Or(settings.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"))
	credentials, err := findCredentials(settings.InstanceRole, region)
	if err != nil {
		return nil, err
	}
	client, err := minio.New(host, &minio.Options{
		Creds:        credentials,
		Secure:       secure,
		Region:       region,
		BucketLookup: lookupType(settings.Lookup),
		Transport:    transport,
		MaxRetries:   s3MaxRetries,
	})
	if err != nil {
		return nil, err
	}
	return &bucket{Client: client, name: name, transport: transport, silenceLimit: s3Timeout}, nil
}

func (b *bucket) close() {
	b.transport.CloseIdleConnections()
}

func lookupType(lookup config.BucketLookup) minio.BucketLookupType {
	switch lookup {
	case config.LookupDNS:
		return minio.BucketLookupDNS
	case config.LookupPath:
		return minio.BucketLookupPath
	default:
		return minio.BucketLookupAuto
	}
}

// newTransport trusts only the CAs in caFile if that is set, and otherwise those of the system.
func newTransport(secure bool, caFile string) (*http.Transport, error) {
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: s3DialTimeout, Control: limitUnsentBytes}
	transport.DialContext = dialer.DialContext

	if secure && caFile != "" {
		transport.TLSClientConfig.RootCAs, err = readCAFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("s3-ca-file %s: %w", caFile, err)
		}
	}
	return transport, nil
}

func readCAFile(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	foundAny := pool.AppendCertsFromPEM(text)
	if !foundAny {
		return nil, errors.New("it holds no certificate")
	}
	return pool, nil
}

// limitUnsentBytes makes a write wait for the network. The kernel would otherwise accept megabytes
// at once, and an upload over a slow link would seem to stand still while the kernel sends them.
func limitUnsentBytes(_, _ string, conn syscall.RawConn) error {
	return conn.Control(func(fd uintptr) {
		// Only slow links need the option, so a kernel that lacks it is no reason to fail.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
	})
}

// silenceWatch cancels a context when a transfer makes no progress for too long.
type silenceWatch struct {
	timer  *time.Timer
	limit  time.Duration
	cancel context.CancelCauseFunc
}

// watchForSilence returns a context that ends with errS3Silent, unless the caller keeps calling
// the watch's progressed. The caller must stop the watch.
func (b *bucket) watchForSilence(ctx context.Context) (context.Context, silenceWatch) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(b.silenceLimit, func() { cancel(errS3Silent) })
	return ctx, silenceWatch{timer: timer, limit: b.silenceLimit, cancel: cancel}
}

func (w silenceWatch) progressed() {
	w.timer.Reset(w.limit)
}

func (w silenceWatch) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// whyCallEnded prefers the context's cause to a call's error, which then says only "context canceled".
func whyCallEnded(ctx context.Context, err error) error {
	return cmp.Or(context.Cause(ctx), err)
}

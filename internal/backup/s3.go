package backup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"runtime/debug"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// S3Scheme begins the location of an object.
const S3Scheme = "s3://"

const (
	// partSize is what an upload holds in memory. S3 allows 10,000 parts.
	partSize = 8 << 20
	// stallTimeout ends a call, or a transfer that moves no byte for so long.
	stallTimeout = time.Minute
	// pageSize is the most that S3 lists at once.
	pageSize = 1000
)

var errStalled = errors.New("the S3 server has not answered for " + stallTimeout.String())

// bucket is one S3 client. Credentials and the CA are read anew for each, so that
// renewing them needs no restart.
type bucket struct {
	*minio.Client
	name      string
	transport *http.Transport
}

func openBucket(s config.S3, name string) (*bucket, error) {
	scheme, host, _ := strings.Cut(cmp.Or(s.Endpoint, "https://s3.amazonaws.com"), "://")
	transport, err := minio.DefaultTransport(scheme == "https")
	if err != nil {
		return nil, err
	}
	if s.CAFile != "" && scheme == "https" {
		text, err := os.ReadFile(s.CAFile)
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("s3-ca-file %s: %w", s.CAFile, cmp.Or(err, errors.New("it holds no certificate")))
		}
	}
	providers := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	if s.InstanceRole {
		providers = append(providers, &credentials.IAM{})
	}
	keys := credentials.NewChainCredentials(providers)
	if value, err := keys.GetWithContext(&credentials.CredContext{Client: &http.Client{Timeout: 10 * time.Second}}); err != nil || value.AccessKeyID == "" {
		return nil, cluster.Problemf(cluster.SnapshotFailed, "there are no credentials for S3").
			Hintf("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SHARED_CREDENTIALS_FILE, or s3-instance-role")
	}
	client, err := minio.New(host, &minio.Options{Creds: keys, Secure: scheme == "https", Region: s.Region, Transport: transport, MaxRetries: 3})
	return &bucket{Client: client, name: name, transport: transport}, err
}

func (b *bucket) close() { b.transport.CloseIdleConnections() }

// openObject splits s3://bucket/key.
func openObject(s config.S3, location string) (b *bucket, key string, err error) {
	name, key, _ := strings.Cut(strings.TrimPrefix(location, S3Scheme), "/")
	if !strings.HasPrefix(location, S3Scheme) || name == "" || key == "" || strings.HasSuffix(key, "/") {
		return nil, "", cluster.Problemf(cluster.BadRequest, "%q is not of the form s3://BUCKET/KEY", location)
	}
	b, err = openBucket(s, name)
	return b, key, err
}

// unlessStalled returns a context that ends when moved is not called for too long.
func unlessStalled(ctx context.Context) (_ context.Context, moved, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	return ctx, func() { timer.Reset(stallTimeout) }, func() {
		timer.Stop()
		cancel(nil)
	}
}

// moving calls moved at every read.
type moving struct {
	io.Reader
	moved, done func()
}

func (m moving) Read(p []byte) (int, error) {
	defer m.moved()
	return m.Reader.Read(p)
}

func (m moving) Close() error {
	m.done()
	return nil
}

// upload copies a snapshot and its side file. The server checks each part's MD5,
// and shows the object only once it is whole.
func (b *bucket) upload(ctx context.Context, file, key string, report Report) error {
	defer debug.FreeOSMemory()
	source, err := OpenFile(file)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	ctx, moved, stop := unlessStalled(ctx)
	defer stop()
	// Parts that an outage has left behind cost money until they are dropped.
	_ = b.RemoveIncompleteUpload(ctx, b.name, key)
	options := minio.PutObjectOptions{PartSize: partSize, SendContentMd5: true}
	if _, err := b.PutObject(ctx, b.name, key+KeysSuffix, bytes.NewReader(source.Keys), int64(len(source.Keys)), options); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if _, err := b.PutObject(ctx, b.name, key, moving{Reader: report.Meter("uploading", source, source.Size), moved: moved}, source.Size, options); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	info, err := b.StatObject(ctx, b.name, key, minio.StatObjectOptions{})
	if err == nil && info.Size != source.Size {
		err = fmt.Errorf("the server has %d of %d bytes", info.Size, source.Size)
	}
	return err
}

// list returns the snapshots directly in a folder, and the names of all else there.
func (b *bucket) list(ctx context.Context, folder string) (entries []Entry, others []string, _ error) {
	ctx, moved, stop := unlessStalled(ctx)
	defer stop()
	prefix := strings.TrimPrefix(folder+"/", "/")
	for object := range b.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, MaxKeys: pageSize}) {
		if moved(); object.Err != nil {
			return nil, nil, cmp.Or(context.Cause(ctx), object.Err)
		}
		name := strings.TrimPrefix(object.Key, prefix)
		if e, ok := describe(name, S3Scheme+b.name+"/"+object.Key, object.Size, object.LastModified); ok {
			entries = append(entries, e)
		} else {
			others = append(others, name)
		}
	}
	return oldestFirst(entries), others, context.Cause(ctx)
}

// remove deletes a snapshot, its side file, and any parts of it.
func (b *bucket) remove(ctx context.Context, folder, name string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, stallTimeout, errStalled)
	defer cancel()
	key := path.Join(folder, name)
	if err := b.RemoveObject(ctx, b.name, key, minio.RemoveObjectOptions{}); err != nil {
		return err
	}
	_ = b.RemoveIncompleteUpload(ctx, b.name, key)
	return b.RemoveObject(ctx, b.name, key+KeysSuffix, minio.RemoveObjectOptions{})
}

// OpenS3 opens the snapshot at s3://bucket/key.
func OpenS3(ctx context.Context, s config.S3, location string) (source Source, err error) {
	b, key, err := openObject(s, location)
	if err != nil {
		return source, err
	}
	ctx, moved, stop := unlessStalled(ctx)
	done := func() {
		stop()
		b.close()
	}
	get := func(key string) (io.ReadCloser, int64, error) {
		body, info, _, err := minio.Core{Client: b.Client}.GetObject(ctx, b.name, key, minio.GetObjectOptions{})
		return body, info.Size, err
	}
	side, _, err := get(key + KeysSuffix)
	if err == nil {
		source.Keys, err = io.ReadAll(io.LimitReader(side, MaxKeys))
		_ = side.Close()
	}
	if err == nil || missing(err) {
		source.ReadCloser, source.Size, err = get(key)
	}
	switch {
	case missing(err):
		err = cluster.Problemf(cluster.NotFound, "there is no object %s", location).Hintf("`supervisor snapshot list` shows the snapshots")
	case err != nil:
		err = s3Problem("read "+location, cmp.Or(context.Cause(ctx), err))
	default:
		source.ReadCloser = moving{Reader: source.ReadCloser, moved: moved, done: done}
		return source, nil
	}
	done()
	return Source{}, err
}

func missing(err error) bool { return minio.ToErrorResponse(err).Code == minio.NoSuchKey }

func s3Problem(doing string, err error) *cluster.Problem {
	cause := cluster.AsProblem(err, cluster.SnapshotFailed)
	return cluster.Problemf(cluster.SnapshotFailed, "cannot %s", doing).Because(datadir.Readable(cause.Message)).
		Hintf("%s", cmp.Or(cause.Hint, "check the S3 server, the s3- settings and the credentials"))
}

package snapshot

import (
	"cmp"
	"context"
	"io"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// S3Scheme begins the location of an object.
const S3Scheme = "s3://"

const (
	// partSize is what an upload holds in memory. S3 allows 10,000 parts.
	partSize = 8 << 20
	// pageSize is the most that S3 lists at once.
	pageSize = 1000
)

// openObject splits s3://bucket/key.
func openObject(s config.S3, location string) (b *bucket, key string, err error) {
	name, key, _ := strings.Cut(strings.TrimPrefix(location, S3Scheme), "/")
	if !strings.HasPrefix(location, S3Scheme) || name == "" || key == "" || strings.HasSuffix(key, "/") {
		return nil, "", problem.New(problem.BadRequest, "%q is not of the form s3://BUCKET/KEY", location)
	}
	b, err = openBucket(s, name)
	return b, key, err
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

// list returns the snapshots directly in a folder, and the names of all else there.
func (b *bucket) list(ctx context.Context, folder string) (entries []Entry, others []string, _ error) {
	ctx, moved, stop := b.unlessStalled(ctx)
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

// OpenS3 opens the snapshot at s3://bucket/key and, if asked to, its side file.
func OpenS3(ctx context.Context, s config.S3, location string, withKeys bool) (Source, error) {
	b, key, err := openObject(s, location)
	if err != nil {
		return Source{}, err
	}
	ctx, moved, stop := b.unlessStalled(ctx)
	done := func() {
		stop()
		b.close()
	}
	body, info, _, err := minio.Core{Client: b.Client}.GetObject(ctx, b.name, key, minio.GetObjectOptions{})
	if err != nil {
		defer done()
		if missing(err) {
			return Source{}, problem.New(problem.NotFound, "there is no object %s", location).
				Hintf("`supervisor snapshot list` shows the snapshots")
		}
		return Source{}, s3Problem("read "+location, cmp.Or(context.Cause(ctx), err))
	}
	source := Source{ReadCloser: moving{Reader: body, moved: moved, done: done}, Size: info.Size}
	source.date(path.Base(key), info.LastModified)
	if !withKeys {
		return source, nil
	}
	if source.Keys, err = b.sideFile(ctx, key); err != nil {
		defer done()
		return Source{}, s3Problem("read the side file of "+location, cmp.Or(context.Cause(ctx), err)).
			Hintf("let the credentials read it, and list the folder; %s", withoutKeys)
	}
	return source, nil
}

// sideFile returns nil for a snapshot that has none.
func (b *bucket) sideFile(ctx context.Context, key string) ([]byte, error) {
	for _, name := range sideFileNames(key) {
		body, _, _, err := minio.Core{Client: b.Client}.GetObject(ctx, b.name, name, minio.GetObjectOptions{})
		if missing(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		text, err := io.ReadAll(io.LimitReader(body, MaxKeys))
		return text, cmp.Or(err, body.Close())
	}
	return nil, nil
}

func missing(err error) bool { return minio.ToErrorResponse(err).Code == minio.NoSuchKey }

func s3Problem(doing string, err error) *problem.Problem {
	cause := problem.Of(err, problem.SnapshotFailed)
	return problem.New(problem.SnapshotFailed, "cannot %s", doing).Because(datadir.Readable(cause.Message)).
		Hintf("%s", cmp.Or(cause.Hint, "check the S3 server, the s3- settings and the credentials"))
}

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

// listPageSize is the most objects that S3 lists in one answer.
const listPageSize = 1000

// folderURL returns the location of the folder that the settings name in their bucket.
func folderURL(settings config.S3) string {
	return S3Scheme + path.Join(settings.Bucket, settings.Folder)
}

// location returns s3://BUCKET/KEY.
func (b *bucket) location(key string) string {
	return S3Scheme + b.name + "/" + key
}

// openBucketOf opens the bucket that s3://BUCKET/KEY names, and returns the key.
func openBucketOf(settings config.S3, location string) (_ *bucket, key string, _ error) {
	rest, hasScheme := strings.CutPrefix(location, S3Scheme)
	name, key, _ := strings.Cut(rest, "/")
	namesAnObject := key != "" && !strings.HasSuffix(key, "/")
	if !hasScheme || name == "" || !namesAnObject {
		return nil, "", problem.New(problem.BadRequest, "%q is not of the form s3://BUCKET/KEY", location)
	}
	opened, err := openBucket(settings, name)
	return opened, key, err
}

// list returns what is directly in a folder of the bucket.
func (b *bucket) list(ctx context.Context, folder string) (bucketListing, error) {
	ctx, watch := b.watchForSilence(ctx)
	defer watch.stop()

	var listing bucketListing
	prefix := strings.TrimPrefix(folder+"/", "/")
	for object := range b.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, MaxKeys: listPageSize}) {
		watch.progressed()
		if object.Err != nil {
			return bucketListing{}, whyCallEnded(ctx, object.Err)
		}
		name := strings.TrimPrefix(object.Key, prefix)
		entry, isSnapshot := describe(name, b.location(object.Key), object.Size, object.LastModified)
		if isSnapshot {
			listing.snapshots = append(listing.snapshots, entry)
		} else {
			listing.otherNames = append(listing.otherNames, name)
		}
	}
	sortOldestFirst(listing.snapshots)
	// When the context ends, the iterator may stop without an error. The listing is then incomplete.
	return listing, context.Cause(ctx)
}

// remove deletes a snapshot, any parts of an unfinished upload of it, and its side file. The side
// file goes last, so that no snapshot is ever without one.
func (b *bucket) remove(ctx context.Context, folder, name string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s3Timeout, errS3Silent)
	defer cancel()

	key := path.Join(folder, name)
	if err := b.RemoveObject(ctx, b.name, key, minio.RemoveObjectOptions{}); err != nil {
		return err
	}
	// This needs a permission of its own, which the credentials may lack.
	_ = b.RemoveIncompleteUpload(ctx, b.name, key)
	return b.RemoveObject(ctx, b.name, key+KeysSuffix, minio.RemoveObjectOptions{})
}

// get begins to download an object. Unlike the client's GetObject, it makes the call at once, so
// a missing object shows here and not at the first read.
func (b *bucket) get(ctx context.Context, key string) (io.ReadCloser, minio.ObjectInfo, error) {
	body, info, _, err := minio.Core{Client: b.Client}.GetObject(ctx, b.name, key, minio.GetObjectOptions{})
	return body, info, err
}

// OpenS3 opens the snapshot at s3://BUCKET/KEY. With withKeys, it also reads the side file.
func OpenS3(ctx context.Context, settings config.S3, location string, withKeys bool) (Source, error) {
	bucket, key, err := openBucketOf(settings, location)
	if err != nil {
		return Source{}, err
	}
	ctx, watch := bucket.watchForSilence(ctx)
	stream := &download{bucket: bucket, watch: watch}
	source, err := stream.open(ctx, key, withKeys)
	if err != nil {
		_ = stream.Close()
		return Source{}, err
	}
	return source, nil
}

// download is the reader of a snapshot in S3. It owns its bucket and its watch.
type download struct {
	bucket *bucket
	watch  silenceWatch
	body   io.Reader
}

func (d *download) open(ctx context.Context, key string, withKeys bool) (Source, error) {
	location := d.bucket.location(key)
	body, info, err := d.bucket.get(ctx, key)
	if isNoSuchKey(err) {
		return Source{}, problem.New(problem.NotFound, "there is no object %s", location).Hintf(listHint)
	}
	if err != nil {
		return Source{}, s3Problem("read "+location, whyCallEnded(ctx, err))
	}
	d.body = body

	source := newSource(path.Base(key), info.Size, info.LastModified)
	source.ReadCloser = d
	if !withKeys {
		return source, nil
	}
	source.Keys, err = d.bucket.readSideFile(ctx, key)
	if err != nil {
		return Source{}, s3Problem("read the side file of "+location, whyCallEnded(ctx, err)).
			Hintf("allow the credentials to read that file and to list its folder. %s", withoutKeysAdvice)
	}
	return source, nil
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.body.Read(p)
	d.watch.progressed()
	return n, err
}

// Close ends the request's context, which also closes its body.
func (d *download) Close() error {
	d.watch.stop()
	d.bucket.close()
	return nil
}

// readSideFile returns a snapshot's encrypted side file, or nil if it has none.
func (b *bucket) readSideFile(ctx context.Context, snapshotKey string) ([]byte, error) {
	for _, key := range sideFileNames(snapshotKey) {
		body, _, err := b.get(ctx, key)
		if isNoSuchKey(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		return readSideFileFrom(body)
	}
	return nil, nil
}

func isNoSuchKey(err error) bool {
	return minio.ToErrorResponse(err).Code == minio.NoSuchKey
}

// s3Problem is Failed for work in S3. If err has a hint of its own, that hint is kept.
func s3Problem(doing string, err error) *problem.Problem {
	cause := problem.Of(err, problem.SnapshotFailed)
	hint := cmp.Or(cause.Hint, "check the S3 server, the settings that begin with s3-, and the credentials")
	return problem.New(problem.SnapshotFailed, "cannot %s", doing).
		Because(datadir.Readable(cause.Message)).
		Hintf("%s", hint)
}

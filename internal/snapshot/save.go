package snapshot

import (
	"context"
	"errors"
	"path"
	"path/filepath"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// Save takes a manual snapshot, and copies it to S3 if that is set up. Given an
// object's location, it leaves the snapshot there alone.
func (k *Scheduler) Save(ctx context.Context, object, actor string, report Report) (Saved, error) {
	saved, err := k.take(ctx, Manual, report)
	if err != nil {
		return Saved{}, err
	}
	file, s3 := saved.Location, k.Settings.Snapshots.S3
	switch {
	case object != "":
		defer func() { _ = k.remove(context.WithoutCancel(ctx), file) }()
		saved.Location = object
		saved.KeptKeys, err = k.copyTo(ctx, file, object, report)
		if err != nil {
			return Saved{}, s3Problem("upload "+object, err)
		}
	case s3.Bucket != "":
		saved.Copy = S3Scheme + path.Join(s3.Bucket, s3.Folder, filepath.Base(file))
		saved.KeptKeys, err = k.copyTo(ctx, file, saved.Copy, report)
		if err != nil {
			return Saved{}, s3Problem("upload the snapshot, which is saved as "+datadir.Readable(file), err)
		}
	}
	saved = saved.announced()
	logging.Audit(k.Log, "snapshot-save", actor, saved.Location, logging.Done).Int64("revision", saved.Revision).Msg("saved a snapshot")
	return saved, nil
}

// copyTo uploads a file as an object. It returns where it kept that object's former
// side file, if it did.
func (k *Scheduler) copyTo(ctx context.Context, file, object string, report Report) (string, error) {
	b, key, err := openObject(k.Settings.Snapshots.S3, object)
	if err != nil {
		return "", err
	}
	defer b.close()
	kept, err := b.makeWay(ctx, key, k.Keys.Authority())
	if err != nil {
		return "", err
	}
	return kept, k.upload(ctx, b, file, key, report)
}

// Export is a snapshot that a daemon streams to a file of the operator's.
type Export struct {
	Dir       datadir.Dir
	File      string
	Authority *tlsutil.Authority
	// Open begins the stream.
	Open   func(context.Context) (Live, error)
	Report Report
}

// Save writes the file.
func (e Export) Save(ctx context.Context) (Saved, error) {
	// write checks again at its end. This spares the wait for a refusal.
	if _, err := checkFileReplaceable(e.File); err != nil {
		return Saved{}, e.failed(err)
	}
	live, err := e.Open(ctx)
	if err != nil {
		return Saved{}, err
	}
	defer func() { _ = live.Close() }()
	saved, err := write(ctx, e.Dir, e.File, live, e.Authority, e.Report)
	if err != nil {
		return Saved{}, e.failed(err)
	}
	return saved.announced(), nil
}

func (e Export) failed(err error) error {
	if p, explained := errors.AsType[*problem.Problem](err); explained && p.Reason == problem.BadRequest {
		return p
	}
	return Failed("save "+e.File, err).Hintf("check that its folder is writable and has room")
}

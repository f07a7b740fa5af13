package snapshot

import (
	"cmp"
	"context"
	"errors"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Listing is the result of `snapshot list`.
type Listing struct {
	Snapshots []Entry `json:"snapshots"`
	// Problem is why some are missing from it.
	Problem *problem.Problem `json:"problem,omitempty"`
}

// List returns the snapshots in snapshot-dir and then those in S3, oldest first.
// If the folder's disk is gone or silent, those in S3 are what the operator needs,
// so that is a problem of the listing and no error. It needs only k.Settings.
func (k *Scheduler) List(ctx context.Context) (Listing, error) {
	listing := Listing{Snapshots: []Entry{}}
	local, err := watched(ctx, &k.stalls, folderTimeout, nil, func(context.Context, Report) ([]Entry, error) {
		entries, err := ListFolder(k.folder())
		return entries, cmp.Or(checkDisk(k.folder()), err)
	})
	if _, explained := errors.AsType[*problem.Problem](err); explained {
		listing.Problem = Failed("list the snapshots in "+k.folder(), err)
	} else if err != nil {
		return listing, datadir.ReadableError(err)
	}
	for _, entry := range local {
		entry.Location = datadir.Readable(entry.Location)
		listing.Snapshots = append(listing.Snapshots, entry)
	}

	remote, trouble := listS3(ctx, k.Settings.Snapshots.S3)
	listing.Snapshots = append(listing.Snapshots, remote...)
	listing.Problem = cmp.Or(listing.Problem, trouble)
	return listing, nil
}

func listS3(ctx context.Context, s3 config.S3) ([]Entry, *problem.Problem) {
	if s3.Bucket == "" {
		return nil, nil
	}
	doing := "list " + folderURL(s3)
	b, err := openBucket(s3, s3.Bucket)
	if err != nil {
		return nil, s3Problem(doing, err)
	}
	defer b.close()
	entries, _, err := b.list(ctx, s3.Folder)
	if err != nil {
		return nil, s3Problem(doing, err)
	}
	return entries, nil
}

package snapshot

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func folderURL(s3 config.S3) string { return S3Scheme + path.Join(s3.Bucket, s3.Folder) }

// mirror makes sure that S3 has a snapshot.
func (k *Scheduler) mirror(ctx context.Context, newest Entry) error {
	s3 := k.Settings.Snapshots.S3
	b, err := openBucket(s3, s3.Bucket)
	if err != nil {
		return err
	}
	defer b.close()
	entries, _, err := b.list(ctx, s3.Folder)
	if err != nil || slices.ContainsFunc(entries, func(e Entry) bool { return e.Name == newest.Name }) {
		return err
	}
	verify := func(ctx context.Context, report Report) error {
		_, err := verifyFile(ctx, newest.Location, false, report)
		return err
	}
	if err := k.inFolder(ctx, folderTimeout, nil, verify); err != nil {
		return err
	}
	if err := k.upload(ctx, b, newest.Location, path.Join(s3.Folder, newest.Name), nil); err != nil {
		return err
	}
	k.Log.Info().Str("object", folderURL(s3)+"/"+newest.Name).Msg("uploaded a scheduled snapshot")
	return nil
}

// pruneMirror deletes what s3-retention does not keep beside the newest snapshot,
// which is there.
func (k *Scheduler) pruneMirror(ctx context.Context, self wire.NodeStatus, newest string) error {
	s3 := k.Settings.Snapshots.S3
	b, err := openBucket(s3, s3.Bucket)
	if err != nil {
		return err
	}
	defer b.close()
	entries, others, err := b.list(ctx, s3.Folder)
	if err != nil {
		return err
	}
	names := slices.Clone(others)
	for _, e := range entries {
		names = append(names, e.Name)
	}
	present := snapshotsAmong(names)
	if !slices.Contains(names, newest) {
		return nil // Someone has taken it away, so the older ones are all there is.
	}
	// A side file alone is what is left of an upload that broke off.
	var abandoned []Entry
	for _, name := range others {
		if snapshot, isSideFile := strings.CutSuffix(name, KeysSuffix); isSideFile && !present[snapshot] {
			e, _ := describe(snapshot, "", 0, time.Time{})
			abandoned = append(abandoned, e)
		}
	}
	for _, e := range append(surplus(entries, self, newest, s3.Retention), own(abandoned, self)...) {
		err = cmp.Or(err, b.remove(ctx, s3.Folder, e.Name))
	}
	return err
}

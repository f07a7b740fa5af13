package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/logging"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// Etcd is the child.
type Etcd interface {
	Status() cluster.EtcdStatus
	View(ctx context.Context, about cluster.ID) (cluster.View, error)
	Snapshot(context.Context) (stream io.ReadCloser, size int64, err error)
}

// Keeper takes this node's snapshots.
type Keeper struct {
	Settings *config.Settings
	Self     func() cluster.Self
	Etcd     Etcd
	Keys     *tlsutil.Keyring
	Log      zerolog.Logger

	// writing keeps snapshots apart, so that each has the room that it checked for.
	writing sync.Mutex
	status  atomic.Pointer[Status]
}

// Saved is the result of `snapshot save`.
type Saved struct {
	cluster.Result
	Verified
	Location string `json:"location"`
	// Copy is where it was uploaded to, if anywhere.
	Copy string `json:"copy,omitempty"`
}

func (k *Keeper) folder() string { return k.Settings.DataDir.Snapshots(k.Settings.Snapshots.Dir) }

// Open begins a snapshot. With quorum it holds every write acknowledged so far;
// without, what this member has applied.
func (k *Keeper) Open(ctx context.Context) (Live, error) {
	self, status := k.Self(), k.Etcd.Status()
	if status.State != cluster.EtcdRunning || !status.Members.Has(self.MemberID) {
		return Live{}, cluster.Problemf(cluster.SnapshotFailed, "this node has no etcd with data to take a snapshot of").Hintf("`supervisor status` says why")
	}
	if status.Quorum {
		_, _ = k.Etcd.View(ctx, 0)
	}
	stream, size, err := k.Etcd.Snapshot(ctx)
	return Live{ReadCloser: stream, Size: size, ClusterID: self.ClusterID}, err
}

func (k *Keeper) write(ctx context.Context, kind Kind, report Report) (saved Saved, err error) {
	k.writing.Lock()
	defer k.writing.Unlock()
	if err := checkDisk(k.folder()); err != nil {
		return saved, Failed("save a snapshot in "+k.folder(), err)
	}
	self := k.Self()
	sweepFolder(k.folder(), self.Card)
	saved.Location = filepath.Join(k.folder(), nameFor(kind, self.Card, testhook.Now()))
	live, err := k.Open(ctx)
	if err == nil {
		defer func() { _ = live.Close() }()
		saved.Verified, err = Write(ctx, k.Settings.DataDir, saved.Location, live, k.Keys.Authority(), report)
	}
	if err != nil {
		return saved, Failed("save a snapshot in "+k.folder(), err)
	}
	return saved, nil
}

// Failed reports an error of a snapshot, which says nothing about etcd's own state.
func Failed(doing string, err error) *cluster.Problem {
	p := cluster.Problemf(cluster.SnapshotFailed, "cannot %s", doing).Because(err.Error()).
		Hintf("check that the folder is writable for the daemon's user; under systemd, one outside data-dir needs ReadWritePaths=")
	if inner, ok := errors.AsType[*cluster.Problem](err); ok {
		p.Message, p.Cause, p.Hint = p.Message+": "+inner.Message, inner.Cause, inner.Hint
	}
	p.Message = datadir.Readable(p.Message)
	p.Cause = datadir.Readable(p.Cause)
	return p
}

// Save takes a manual snapshot, and copies it to S3 if that is set up. Given an
// object's location, it leaves the snapshot there alone.
func (k *Keeper) Save(ctx context.Context, object, actor string, report Report) (Saved, error) {
	s3, keep := k.Settings.Snapshots.S3, object == ""
	saved, err := k.write(ctx, Manual, report)
	if err != nil {
		return saved, err
	}
	file := saved.Location
	saved.Location = datadir.Readable(file)
	saved.Message = "saved " + saved.Location
	if !keep {
		defer func() { _ = removeFile(file) }()
		saved.Location, saved.Message = object, "saved "+object
	} else if s3.Bucket != "" {
		object = S3Scheme + path.Join(s3.Bucket, s3.Folder, filepath.Base(file))
		saved.Copy, saved.Message = object, saved.Message+" and "+object
	}
	if object != "" {
		b, key, err := openObject(s3, object)
		if err == nil {
			defer b.close()
			err = b.upload(ctx, file, key, report)
		}
		if err != nil && keep {
			return saved, s3Problem("upload the snapshot, which is saved as "+saved.Location, err)
		} else if err != nil {
			return saved, s3Problem("upload "+object, err)
		}
	}
	saved.Changed = true
	logging.Audit(k.Log, "snapshot-save", actor, saved.Location, logging.Done).Int64("revision", saved.Revision).Msg("saved a snapshot")
	return saved, nil
}

// scheduled takes a snapshot that retention counts.
func (k *Keeper) scheduled(ctx context.Context) (Entry, error) {
	if k.Etcd.Status().Alarmed(cluster.AlarmCorrupt) {
		return Entry{}, cluster.Problemf(cluster.SnapshotFailed, "no snapshot is taken while the members' data differs, so that the good ones stay").Hintf("see DataDamaged")
	}
	saved, err := k.write(ctx, Scheduled, nil)
	if err != nil {
		return Entry{}, err
	}
	k.Log.Info().Str("file", datadir.Readable(saved.Location)).
		Int64("revision", saved.Revision).Int64("bytes", saved.Size).Msg("saved a scheduled snapshot")
	newest, _ := describe(filepath.Base(saved.Location), saved.Location, saved.Size, time.Time{})
	return newest, nil
}

func (k *Keeper) prune(self cluster.Card, newest Entry) error {
	entries, err := ListFolder(k.folder())
	if !slices.ContainsFunc(entries, func(e Entry) bool { return e.Name == newest.Name }) {
		return err // Someone has taken it away, so the older ones are all there is.
	}
	for _, e := range surplus(entries, self, newest.Name, k.Settings.Snapshots.Retention) {
		err = cmp.Or(err, testhook.Around("prune", func() error { return removeFile(e.Location) }))
	}
	return err
}

// mirror makes sure that S3 has a snapshot, and then prunes there.
func (k *Keeper) mirror(ctx context.Context, self cluster.Card, newest Entry) error {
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
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e Entry) bool { return e.Name == name })
	}
	if !has(newest.Name) {
		if _, err := verifyFile(ctx, newest.Location, false, nil); err != nil {
			return err
		}
		if err := b.upload(ctx, newest.Location, path.Join(s3.Folder, newest.Name), nil); err != nil {
			return err
		}
		k.Log.Info().Str("object", S3Scheme+path.Join(s3.Bucket, s3.Folder, newest.Name)).Msg("uploaded a scheduled snapshot")
	}
	// A side file alone is what is left of an upload that broke off.
	var abandoned []Entry
	for _, name := range others {
		if name, side := strings.CutSuffix(name, KeysSuffix); side && name != newest.Name && !has(name) {
			e, _ := describe(name, "", 0, time.Time{})
			abandoned = append(abandoned, e)
		}
	}
	for _, e := range append(surplus(entries, self, newest.Name, k.Settings.Snapshots.Retention), own(abandoned, self)...) {
		err = cmp.Or(err, b.remove(ctx, s3.Folder, e.Name))
	}
	return err
}

// SaveAs writes a snapshot that a daemon streams to a file of the operator's.
func SaveAs(ctx context.Context, dir datadir.Dir, file string, live Live, authority *tlsutil.Authority, report Report) (Saved, error) {
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return Saved{}, cluster.Problemf(cluster.BadRequest, "%s is not a file", file).Hintf("give --out the name of the snapshot itself")
	}
	v, err := Write(ctx, dir, file, live, authority, report)
	if err != nil {
		return Saved{}, Failed("save "+file, err).Hintf("check that its folder is writable and has room")
	}
	return Saved{Result: cluster.Result{Changed: true, Message: "saved " + file}, Verified: v, Location: file}, nil
}

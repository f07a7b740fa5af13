package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Etcd is the child.
type Etcd interface {
	Status() cluster.EtcdStatus
	View(ctx context.Context, about cluster.ID) (cluster.View, error)
	Snapshot(context.Context) (stream io.ReadCloser, size int64, err error)
}

// Scheduler takes this node's snapshots.
type Scheduler struct {
	Settings *config.Settings
	Self     func() wire.LocalNode
	Etcd     Etcd
	Keys     *tlsutil.Keyring
	Log      zerolog.Logger

	// writing keeps snapshots apart, so that each has the room that it checked for.
	writing sync.Mutex
	stalls  stalls
	status  atomic.Pointer[Status]
}

// Saved is the result of `snapshot save`.
type Saved struct {
	api.Result
	Verified
	Location string `json:"location"`
	// Copy is where it was uploaded to, if anywhere.
	Copy string `json:"copy,omitempty"`
	// KeptKeys is the copy of a replaced side file that had another cluster's CAs.
	KeptKeys string `json:"keptKeys,omitempty"`
}

// announced returns the result as its caller sees it.
func (s Saved) announced() Saved {
	s.Changed = true
	s.Location = datadir.Readable(s.Location)
	s.Message = "saved " + s.Location
	if s.Copy != "" {
		s.Message += " and " + s.Copy
	}
	if s.KeptKeys != "" {
		s.Message = "kept another cluster's side file as " + s.KeptKeys + ", and " + s.Message
	}
	return s
}

func (k *Scheduler) folder() string { return k.Settings.DataDir.Snapshots(k.Settings.Snapshots.Dir) }

// Open begins a snapshot. With quorum it holds every write acknowledged so far;
// without, what this member has applied.
func (k *Scheduler) Open(ctx context.Context) (Live, error) {
	self, status := k.Self(), k.Etcd.Status()
	if status.State != cluster.EtcdRunning || !status.Members.Has(self.MemberID) {
		return Live{}, problem.New(problem.SnapshotFailed, "this node has no etcd with data to take a snapshot of").Hintf("`supervisor status` says why")
	}
	if status.Quorum {
		_, _ = k.Etcd.View(ctx, 0)
	}
	stream, size, err := k.Etcd.Snapshot(ctx)
	return Live{ReadCloser: stream, Size: size, ClusterID: self.ClusterID}, err
}

// take stores a snapshot in the folder. Its Location is the path that this process uses.
func (k *Scheduler) take(ctx context.Context, kind Kind, report Report) (Saved, error) {
	k.writing.Lock()
	defer k.writing.Unlock()
	saved, err := watched(ctx, &k.stalls, folderTimeout, report, func(ctx context.Context, report Report) (Saved, error) {
		return k.store(ctx, kind, report)
	})
	if err != nil {
		return Saved{}, Failed("save a snapshot in "+k.folder(), err)
	}
	return saved, nil
}

func (k *Scheduler) store(ctx context.Context, kind Kind, report Report) (Saved, error) {
	if err := checkDisk(k.folder()); err != nil {
		return Saved{}, err
	}
	self := k.Self()
	sweepFolder(k.folder(), self.NodeStatus)
	file := filepath.Join(k.folder(), nameFor(kind, self.NodeStatus, clock.Now()))
	live, err := k.Open(ctx)
	if err != nil {
		return Saved{}, err
	}
	defer func() { _ = live.Close() }()
	return write(ctx, k.Settings.DataDir, file, live, k.Keys.Authority(), report)
}

// Failed reports an error of a snapshot, which says nothing about etcd's own state.
func Failed(doing string, err error) *problem.Problem {
	p := problem.New(problem.SnapshotFailed, "cannot %s", doing).Because(err.Error()).
		Hintf("check that the folder is writable for the daemon's user; under systemd, one outside data-dir needs ReadWritePaths=")
	if inner, ok := errors.AsType[*problem.Problem](err); ok {
		p.Message, p.Cause, p.Hint = p.Message+": "+inner.Message, inner.Cause, inner.Hint
	}
	p.Message = datadir.Readable(p.Message)
	p.Cause = datadir.Readable(p.Cause)
	return p
}

// scheduled takes a snapshot that retention counts.
func (k *Scheduler) scheduled(ctx context.Context) (Entry, error) {
	if k.Etcd.Status().Alarmed(cluster.AlarmCorrupt) {
		return Entry{}, problem.New(problem.SnapshotFailed, "no snapshot is taken while the members' data differs, so that the good ones stay").Hintf("see DataDamaged")
	}
	saved, err := k.take(ctx, Scheduled, nil)
	if err != nil {
		return Entry{}, err
	}
	k.Log.Info().Str("file", datadir.Readable(saved.Location)).
		Int64("revision", saved.Revision).Int64("bytes", saved.Size).Msg("saved a scheduled snapshot")
	newest, _ := describe(filepath.Base(saved.Location), saved.Location, saved.Size, time.Time{})
	return newest, nil
}

// entries lists the folder.
func (k *Scheduler) entries(ctx context.Context) ([]Entry, error) {
	return watched(ctx, &k.stalls, folderTimeout, nil, func(context.Context, Report) ([]Entry, error) {
		return ListFolder(k.folder())
	})
}

// inFolder is watched for a job without a result.
func (k *Scheduler) inFolder(ctx context.Context, timeout time.Duration, report Report, do func(context.Context, Report) error) error {
	_, err := watched(ctx, &k.stalls, timeout, report, func(ctx context.Context, report Report) (struct{}, error) {
		return struct{}{}, do(ctx, report)
	})
	return err
}

func (k *Scheduler) remove(ctx context.Context, file string) error {
	return k.inFolder(ctx, folderTimeout, nil, func(context.Context, Report) error { return removeFile(file) })
}

// upload waits longer than the bucket does, so that a silent S3 server is named as such.
func (k *Scheduler) upload(ctx context.Context, b *bucket, file, key string, report Report) error {
	return k.inFolder(ctx, stallTimeout+folderTimeout, report, func(ctx context.Context, report Report) error {
		return b.upload(ctx, file, key, report)
	})
}

func (k *Scheduler) prune(ctx context.Context, self wire.NodeStatus, newest Entry) error {
	entries, err := k.entries(ctx)
	if !slices.ContainsFunc(entries, func(e Entry) bool { return e.Name == newest.Name }) {
		return err // Someone has taken it away, so the older ones are all there is.
	}
	for _, e := range surplus(entries, self, newest.Name, k.Settings.Snapshots.Retention) {
		err = cmp.Or(err, testhook.Around("prune", func() error { return k.remove(ctx, e.Location) }))
	}
	return err
}

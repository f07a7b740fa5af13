package recovery

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc"
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Staging is a folder under recovery/ in which one cluster is built. It holds a
// database first, and then etcd's directory and perhaps CAs.
type Staging struct {
	Dir    datadir.Dir
	Folder string

	database   string
	dropLeases bool
}

// NewStaging makes an empty one.
func NewStaging(dir datadir.Dir) (*Staging, error) {
	w := &Staging{Dir: dir, Folder: datadir.NewStagingName()}
	return w, datadir.MakeDir(w.path(""))
}

func (w *Staging) path(name string) string { return filepath.Join(w.Dir.Recovery(w.Folder), name) }

// Receive copies a snapshot in and verifies it. It returns the side file's CAs.
func (w *Staging) Receive(ctx context.Context, source snapshot.Source, token tlsutil.Token) (snapshot.Verified, cluster.Trust, error) {
	w.dropLeases = source.DropLeases
	v, err := source.Examine(ctx, token, nil, func() (_ string, err error) {
		w.database, err = source.Fetch(w.Dir, w.path(""), nil)
		return w.database, err
	})
	if err == nil && v.Size%512 == sha256.Size {
		err = os.Truncate(w.database, v.Size-sha256.Size)
	}
	testhook.Point("receive", "after")
	return v, v.Trust, err
}

// Replay takes the database from this node's own data instead. etcd is stopped.
func (w *Staging) Replay(ctx context.Context) (cluster.Position, error) {
	defer testhook.Point("replay", "after")
	w.database = w.path("replayed")
	at, err := etcdfile.Replay(ctx, w.Dir, w.database)
	if err == nil {
		_, err = etcdfile.Check(ctx, w.database)
	}
	return at, err
}

// Measure finds the position of this node's own data. etcd is stopped.
func (w *Staging) Measure(ctx context.Context) (cluster.Position, error) {
	return etcdfile.Measure(ctx, w.Dir, w.path("replayed"))
}

// Build makes a cluster of this one node, and returns its IDs.
func (w *Staging) Build(ctx context.Context, self wire.NodeStatus, revision int64, trust cluster.Trust) (cluster.Data, error) {
	defer testhook.Point("build", "after")
	info, err := os.Stat(w.database)
	if err != nil {
		return cluster.Data{}, err
	}
	if err := w.Dir.CheckRoom(w.path(""), info.Size()); err != nil {
		return cluster.Data{}, err
	}
	if self.PeerURL == "" {
		self.PeerURL = "https://restored.invalid:2380" // The daemon corrects it, as for a move.
	}
	built := datadir.Dir(w.path(""))
	seed := etcdfile.Seed{
		Database: w.database, Dir: built.Etcd(), Name: self.Name, PeerURL: self.PeerURL, Revision: revision, DropLeases: w.dropLeases,
	}
	if err := etcdfile.Build(ctx, seed); err != nil {
		return cluster.Data{}, err
	}
	if trust != nil {
		if err := datadir.WriteFile(w.path("authority.json"), trust, 0o600); err != nil {
			return cluster.Data{}, err
		}
	}
	if err := datadir.SyncTree(w.path("")); err != nil {
		return cluster.Data{}, err
	}
	return etcdproc.Inspect(built)
}

// Install moves what was built into place. Called again after a crash, it does
// what is left.
func (w *Staging) Install(keys *tlsutil.Keyring) error {
	trust, err := os.ReadFile(w.path("authority.json"))
	if err == nil {
		err = keys.Install(trust)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := datadir.Rename(datadir.Dir(w.path("")).Etcd(), w.Dir.Etcd()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	w.Discard()
	return nil
}

// Discard deletes the workshop.
func (w *Staging) Discard() {
	_ = os.RemoveAll(w.path(""))
	datadir.RemoveIfEmpty(w.Dir.Recovery(""))
}

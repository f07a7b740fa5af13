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
	"github.com/etcdsupervisor/etcd-supervisor/internal/snapshot"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

const (
	// replayedFile is the copy of this node's database to which its log is applied.
	replayedFile = "replayed"
	// trustFile holds the new cluster's CAs, if they differ from the node's.
	trustFile = "authority.json"

	// unknownPeerURL is listed for a node that has never had an address. The daemon corrects
	// it at its first start, as it does after a move.
	unknownPeerURL = "https://restored.invalid:2380"
)

// Staging is a folder under recovery/ in which one cluster is built. Receive or Replay puts
// a database there, Build makes etcd's directory from it, and Install moves that into
// place. Only Install writes outside the folder.
type Staging struct {
	// Dir is the node's data directory, and Folder the name under its recovery/.
	Dir    datadir.Dir
	Folder string

	// database is the path of the database that Build starts from.
	database   string
	dropLeases bool
}

// NewStaging makes an empty folder. Even after an error, the result can be discarded.
func NewStaging(dir datadir.Dir) (*Staging, error) {
	s := &Staging{Dir: dir, Folder: datadir.NewStagingName()}
	return s, datadir.MakeDir(s.root())
}

func (s *Staging) root() string { return s.Dir.Recovery(s.Folder) }

func (s *Staging) path(name string) string { return filepath.Join(s.root(), name) }

// asDataDir gives the folder the layout of a data directory.
func (s *Staging) asDataDir() datadir.Dir { return datadir.Dir(s.root()) }

// Receive copies a snapshot in and verifies it. The token opens its side file.
func (s *Staging) Receive(ctx context.Context, source snapshot.Source, token tlsutil.Token) (snapshot.Verified, error) {
	defer testhook.Point("receive", "after")
	s.dropLeases = source.DropLeases
	fetch := func() (string, error) {
		var err error
		s.database, err = source.Fetch(s.Dir, s.root(), nil)
		return s.database, err
	}
	verified, err := source.Examine(ctx, token, nil, fetch)
	if err != nil {
		return verified, err
	}
	return verified, cutOffChecksum(s.database, verified.Size)
}

// cutOffChecksum turns a snapshot into a plain database. etcd appends a SHA-256 to the
// database's pages, whose size is a multiple of 512. A raw copy of a database has none.
func cutOffChecksum(path string, size int64) error {
	if size%512 != sha256.Size {
		return nil
	}
	return os.Truncate(path, size-sha256.Size)
}

// Replay applies this node's whole log to a copy of its database, and checks the result. It
// returns how far the writes go. etcd must be stopped.
func (s *Staging) Replay(ctx context.Context) (cluster.Position, error) {
	defer testhook.Point("replay", "after")
	s.database = s.path(replayedFile)
	position, err := etcdfile.Replay(ctx, s.Dir, s.database)
	if err != nil {
		return position, err
	}
	_, err = etcdfile.Check(ctx, s.database)
	return position, err
}

// Measure finds how far this node's writes go. The join loop of a replaced member compares
// that with the accepted loss. etcd must be stopped.
func (s *Staging) Measure(ctx context.Context) (cluster.Position, error) {
	return etcdfile.Measure(ctx, s.Dir, s.path(replayedFile))
}

// Build makes a cluster of this one node that starts at the revision, and returns its IDs.
// trust is nil if the node keeps its CAs. All is synced, so the state file may rely on it.
func (s *Staging) Build(
	ctx context.Context, self wire.NodeStatus, revision int64, trust cluster.Trust,
) (cluster.Data, error) {
	defer testhook.Point("build", "after")
	database, err := os.Stat(s.database)
	if err != nil {
		return cluster.Data{}, err
	}
	if err := s.Dir.CheckRoom(s.root(), database.Size()); err != nil {
		return cluster.Data{}, err
	}
	seed := etcdfile.Seed{
		Database:   s.database,
		Dir:        s.asDataDir().Etcd(),
		Name:       self.Name,
		PeerURL:    self.PeerURL,
		Revision:   revision,
		DropLeases: s.dropLeases,
	}
	if seed.PeerURL == "" {
		seed.PeerURL = unknownPeerURL
	}
	if err := etcdfile.Build(ctx, seed); err != nil {
		return cluster.Data{}, err
	}
	if trust != nil {
		if err := datadir.WriteFile(s.path(trustFile), trust, 0o600); err != nil {
			return cluster.Data{}, err
		}
	}
	if err := datadir.SyncTree(s.root()); err != nil {
		return cluster.Data{}, err
	}
	return etcdfile.Inspect(s.asDataDir())
}

// Install moves what was built into place. The join loop calls it once the old data is set
// aside, and again after a crash. So a missing file is no error: it is in place already.
func (s *Staging) Install(keys *tlsutil.Keyring) error {
	err := s.installTrust(keys)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err = datadir.Rename(s.asDataDir().Etcd(), s.Dir.Etcd())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.Discard()
	return nil
}

func (s *Staging) installTrust(keys *tlsutil.Keyring) error {
	trust, err := os.ReadFile(s.path(trustFile))
	if err != nil {
		return err
	}
	return keys.Install(trust)
}

// Discard deletes the folder. Whatever it cannot delete is swept up at the next start.
func (s *Staging) Discard() {
	_ = os.RemoveAll(s.root())
	datadir.RemoveIfEmpty(s.Dir.Recovery(""))
}

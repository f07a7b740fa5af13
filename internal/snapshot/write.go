package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

const partialSuffix = ".partial"

// Live is a member's database as it streams out of etcd.
type Live struct {
	io.ReadCloser
	Size      int64
	ClusterID cluster.ID
}

// write stores a snapshot at path, with its side file, once it is verified.
func write(ctx context.Context, dir datadir.Dir, path string, live Live, authority *tlsutil.Authority, report Report) (Saved, error) {
	began := clock.Now().UTC().Truncate(time.Second)
	folder := filepath.Dir(path)
	if err := datadir.MakeDir(folder); err != nil {
		return Saved{}, err
	}
	file, err := os.CreateTemp(folder, "."+filepath.Base(path)+".*"+partialSuffix)
	if err != nil {
		return Saved{}, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	err = copyWithin(dir, folder, file, report.Meter("saving", live, live.Size), live.Size)
	if err := cmp.Or(err, file.Close()); err != nil {
		return Saved{}, err
	}

	saved := Saved{Location: path}
	saved.Verified, err = verifyFile(ctx, file.Name(), false, report)
	if err != nil {
		return Saved{}, err
	}
	saved.ClusterID = live.ClusterID
	saved.TakenAt = began
	sealed, err := sealKeys(authority, saved.Verified)
	if err != nil {
		return Saved{}, err
	}
	saved.KeptKeys, err = makeWayForFile(path, authority)
	if err != nil {
		return Saved{}, err
	}
	// The side file goes first, so that no snapshot is ever without it.
	if err := datadir.WriteFile(path+KeysSuffix, sealed, 0o600); err != nil {
		return Saved{}, err
	}
	return saved, datadir.Rename(file.Name(), path)
}

// ListFolder returns the snapshots in a folder, oldest first.
func ListFolder(folder string) ([]Entry, error) {
	files, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return []Entry{}, nil
	}
	entries := []Entry{}
	for _, f := range files {
		if info, err := f.Info(); err == nil && info.Mode().IsRegular() {
			if e, ok := describe(f.Name(), filepath.Join(folder, f.Name()), info.Size(), info.ModTime()); ok {
				entries = append(entries, e)
			}
		}
	}
	return oldestFirst(entries), err
}

func removeFile(path string) error {
	if err := os.Remove(path); err != nil {
		return err
	}
	_ = os.Remove(path + KeysSuffix) // Left over, it is swept.
	return nil
}

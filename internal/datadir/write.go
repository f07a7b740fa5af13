package datadir

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

// WriteFile makes path hold data, durably and atomically. A file that already
// does is left alone, so that an idle node and a restart write nothing.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	folder, point := filepath.Dir(path), "write:"+pointName(path)
	if err := MakeDir(folder); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(folder), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := file.Write(data); err != nil {
		return err
	}
	return testhook.Around(point, func() error {
		if err := file.CloseAtomicallyReplace(); err != nil {
			return err
		}
		return syncDir(folder)
	})
}

// MakeDir durably creates a private directory and its missing parents.
func MakeDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := MakeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

// Rename durably moves a file or directory.
func Rename(from, to string) error {
	return testhook.Around("move:"+pointName(from), func() error {
		if err := os.Rename(from, to); err != nil {
			return err
		}
		return errors.Join(syncDir(filepath.Dir(to)), syncDir(filepath.Dir(from)))
	})
}

// pointName names a file in a crash point, the same from one run to the next.
func pointName(path string) string {
	switch filepath.Ext(path) {
	case ".age":
		return "snapshot-keys"
	case ".partial":
		return "snapshot"
	}
	return filepath.Base(path)
}

// SyncTree makes everything under a folder durable.
func SyncTree(root string) error {
	return filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return syncDir(path)
	})
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

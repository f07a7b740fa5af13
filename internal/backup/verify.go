package backup

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/damage"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/dbfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// Source is a snapshot that is about to be read.
type Source struct {
	io.ReadCloser `json:"-"`
	Size          int64 `json:"size"`
	// Keys is its side file, if it has one.
	Keys []byte `json:"keys,omitempty"`
	// Raw accepts a copy of etcd's member/snap/db, which has no checksum.
	Raw bool `json:"raw,omitempty"`
}

// OpenFile opens a snapshot on this machine.
func OpenFile(path string) (Source, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Source{}, cluster.Problemf(cluster.NotFound, "there is no file %s", path).Hintf("`supervisor snapshot list` shows the snapshots")
	case err != nil:
		return Source{}, err
	case !info.Mode().IsRegular():
		return Source{}, cluster.Problemf(cluster.BadRequest, "%s is not a file", path).Hintf("`supervisor snapshot list` shows the snapshots")
	}
	source := Source{Size: info.Size()}
	if side, err := os.Open(path + KeysSuffix); err == nil {
		source.Keys, err = io.ReadAll(io.LimitReader(side, MaxKeys))
		if err = cmp.Or(err, side.Close()); err != nil {
			return Source{}, err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return Source{}, err
	}
	source.ReadCloser, err = os.Open(path)
	return source, err
}

// Verified describes a sound snapshot.
type Verified struct {
	dbfile.Contents
	Size     int64  `json:"size"`
	Checksum string `json:"checksum"`
	// ClusterID comes from the side file, and is absent unless that was opened.
	ClusterID cluster.ID `json:"clusterID,omitempty"`
	trust     cluster.Trust
}

func unsound(format string, args ...any) *cluster.Problem {
	return cluster.Problemf(cluster.DataDamaged, "this is no sound etcd snapshot: "+format, args...)
}

// judge explains a failed check. Only a finding speaks against the snapshot: an
// operator who is told that it is unsound may delete it, or restore an older one.
func judge(err error, whatIsWrong string) *cluster.Problem {
	if damage.Is(err) {
		return unsound("%s", whatIsWrong).Because(err.Error())
	}
	if problem, explained := errors.AsType[*cluster.Problem](err); explained {
		return problem
	}
	return cluster.Problemf(cluster.EtcdFailed, "the snapshot could not be checked, so it may well be sound").
		Because(datadir.Readable(err.Error())).
		Hintf("fix what the cause names, and try again; a helper process that was killed usually lacked memory")
}

// Verify checks a snapshot and, if the source has one, its side file. What is not
// a plain file is first copied into folder.
func Verify(ctx context.Context, dir datadir.Dir, folder string, source Source, token tlsutil.Token, report Report) (Verified, error) {
	return source.examine(ctx, token, report, func() (string, error) {
		if file, ok := source.ReadCloser.(*os.File); ok && !zipped(file.Name()) {
			return file.Name(), nil
		}
		return source.fetch(dir, folder, report)
	})
}

// examine opens the side file first, so that a wrong token costs no transfer.
func (s Source) examine(ctx context.Context, token tlsutil.Token, report Report, file func() (string, error)) (v Verified, err error) {
	var side keys
	if s.Keys != nil {
		if side, err = openKeys(s.Keys, token); err != nil {
			return v, err
		}
	}
	path, err := file()
	if err != nil {
		return v, err
	}
	if v, err = verifyFile(ctx, path, s.Raw, report); err != nil {
		return v, err
	}
	v.ClusterID, v.trust = side.ClusterID, side.Trust
	return v, nil
}

// fetch copies the source into a folder, unzipped, and returns the file.
func (s Source) fetch(dir datadir.Dir, folder string, report Report) (string, error) {
	store := func(name string, from io.Reader, size int64) (string, error) {
		path := filepath.Join(folder, name)
		file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if err != nil {
			return "", err
		}
		return path, cmp.Or(copyWithin(dir, folder, file, from, size), file.Close())
	}
	path, err := store("received", report.Meter("copying", s, s.Size), s.Size)
	if err != nil || !zipped(path) {
		return path, err
	}
	defer func() { _ = os.Remove(path) }()
	archive, err := zip.OpenReader(path)
	if err != nil {
		return "", judge(damage.FromReader(err), "it is a truncated or damaged zip file")
	}
	defer func() { _ = archive.Close() }()
	files := slices.DeleteFunc(archive.File, func(f *zip.File) bool { return f.FileInfo().IsDir() })
	if len(files) != 1 {
		return "", unsound("it is a zip file of %d files, not of one", len(files))
	}
	inner, err := files[0].Open()
	if err != nil {
		return "", judge(damage.FromReader(err), "it is a damaged zip file")
	}
	size := files[0].FileInfo().Size()
	return store("unzipped", report.Meter("unzipping", inner, size), size)
}

func zipped(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	magic := make([]byte, 4)
	_, err = io.ReadFull(file, magic)
	return err == nil && string(magic) == "PK\x03\x04"
}

// verifyFile checks the SHA-256 at a snapshot's end, and then the database itself.
func verifyFile(ctx context.Context, path string, raw bool, report Report) (v Verified, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return v, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return v, err
	}
	// A database is a whole number of pages.
	v.Size = info.Size()
	extra := v.Size % 512
	switch {
	case v.Size == 0:
		return v, unsound("the file is empty")
	case extra == 0 && !raw:
		return v, unsound("it has no checksum at its end, so it is truncated, or is a copy of a member's own database").
			Hintf("for a copy of member/snap/db, add --skip-hash-check")
	case extra != 0 && extra != sha256.Size:
		return v, unsound("%d bytes is no size that one can have, so it is truncated or something else", v.Size)
	}
	hash, stored := sha256.New(), make([]byte, extra)
	if _, err := io.Copy(hash, report.Meter("verifying", io.LimitReader(file, v.Size-extra), v.Size-extra)); err != nil {
		return v, fmt.Errorf("read %s: %w", path, err)
	}
	if _, err := io.ReadFull(file, stored); err != nil {
		return v, fmt.Errorf("read %s: %w", path, err)
	}
	if extra > 0 && !bytes.Equal(stored, hash.Sum(nil)) {
		return v, unsound("its checksum does not match, so it is altered or truncated")
	}
	v.Checksum = hex.EncodeToString(hash.Sum(nil))
	report.say("checking the database")
	v.Contents, err = dbfile.Check(ctx, path)
	if err != nil && ctx.Err() == nil {
		return v, judge(err, "its database does not pass etcd's checks")
	}
	return v, err
}

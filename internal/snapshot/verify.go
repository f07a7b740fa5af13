package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// Verified describes a sound snapshot.
type Verified struct {
	etcdfile.Contents
	Size     int64  `json:"size"`
	Checksum string `json:"checksum"`
	// ClusterID comes from the side file, and is absent unless that was opened.
	ClusterID cluster.ID `json:"clusterID,omitempty"`
	// TakenAt comes from there too, if it was written with this very snapshot.
	TakenAt time.Time     `json:"takenAt,omitzero"`
	Trust   cluster.Trust `json:"-"`
}

func unsound(format string, args ...any) *problem.Problem {
	return problem.New(problem.DataDamaged, "this is no sound etcd snapshot: "+format, args...)
}

// judge explains a failed check. Only a finding speaks against the snapshot: an
// operator who is told that it is unsound may delete it, or restore an older one.
func judge(err error, whatIsWrong string) *problem.Problem {
	if etcdfile.IsDamage(err) {
		return unsound("%s", whatIsWrong).Because(err.Error())
	}
	if trouble, explained := errors.AsType[*problem.Problem](err); explained {
		return trouble
	}
	return problem.New(problem.EtcdFailed, "the snapshot could not be checked, so it may well be sound").
		Because(datadir.Readable(err.Error())).
		Hintf("fix what the cause names, and try again; a helper process that was killed usually lacked memory")
}

// Verify checks a snapshot and, if the source has one, its side file. What is not
// a plain file is first copied into folder.
func Verify(ctx context.Context, dir datadir.Dir, folder string, source Source, token tlsutil.Token, report Report) (Verified, error) {
	return source.Examine(ctx, token, report, func() (string, error) {
		if file, ok := source.ReadCloser.(*os.File); ok && packingOf(file.Name()) == unpacked {
			return file.Name(), nil
		}
		return source.Fetch(dir, folder, report)
	})
}

// Examine opens the side file first, so that a wrong token costs no transfer.
func (s Source) Examine(ctx context.Context, token tlsutil.Token, report Report, file func() (string, error)) (v Verified, err error) {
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
	v.ClusterID, v.Trust = side.ClusterID, side.Trust
	if side.Checksum == v.Checksum {
		v.TakenAt = side.TakenAt
	}
	return v, nil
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
	v.Contents, err = etcdfile.Check(ctx, path)
	if err != nil && ctx.Err() == nil {
		return v, judge(err, "its database does not pass etcd's checks")
	}
	return v, err
}

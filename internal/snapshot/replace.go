package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/minio/minio-go/v7"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// Scripts save to the same name every night, or to an empty file from mktemp. So a
// snapshot may replace an older one or an empty file, and nothing else.

// occupant is the file or object that has a name now. The zero value is none.
type occupant struct {
	size int64
	// head is its beginning, which is all of a side file.
	head []byte
}

// isSnapshot reports whether it is a bbolt database with a checksum after its last
// page. A member's own database has no checksum, and so is never replaced.
func (o occupant) isSnapshot() bool {
	return o.size%512 == sha256.Size && beginsDatabase(o.head)
}

func beginsDatabase(head []byte) bool {
	const magicAt, magic = 16, 0xED0CDAED
	return len(head) >= magicAt+4 && binary.NativeEndian.Uint32(head[magicAt:]) == magic
}

// isSideFile reports whether it is a small file that age has encrypted under a passphrase.
func (o occupant) isSideFile() bool {
	return o.size <= MaxKeys && bytes.HasPrefix(o.head, []byte("age-encryption.org/v1\n-> scrypt "))
}

// holdsOtherKeys reports whether a side file may have other CAs than these. It could
// be their last copy, so it is kept.
func (o occupant) holdsOtherKeys(authority *tlsutil.Authority) bool {
	if o.size == 0 {
		return false
	}
	side, err := openKeys(o.head, authority.Token())
	if err != nil {
		return true
	}
	theirs, err := tlsutil.ParseAuthority(side.Trust)
	return err != nil || theirs.CAHash() != authority.CAHash()
}

// checkReplaceable refuses a location unless both of a snapshot's names may be
// taken. It returns the side file that is there now.
func checkReplaceable(location string, look func(suffix string) (occupant, error)) (occupant, error) {
	old, err := look("")
	if err != nil {
		return occupant{}, err
	}
	if old.size > 0 && !old.isSnapshot() {
		return occupant{}, inTheWay(location, "is not an etcd snapshot")
	}
	side, err := look(KeysSuffix)
	if err != nil {
		return occupant{}, err
	}
	if side.size > 0 && !side.isSideFile() {
		return occupant{}, inTheWay(location+KeysSuffix, "is not a snapshot's side file")
	}
	return side, nil
}

func inTheWay(location, what string) *problem.Problem {
	return problem.New(problem.BadRequest, "%s %s, so it is not replaced", datadir.Readable(location), what).
		Hintf("give --out a new file's name, or move away what is there")
}

// checkFileReplaceable is checkReplaceable for a path on this machine.
func checkFileReplaceable(path string) (occupant, error) {
	return checkReplaceable(path, func(suffix string) (occupant, error) { return fileOccupant(path + suffix) })
}

func fileOccupant(path string) (occupant, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return occupant{}, nil
	}
	// A link counts as what it leads to. Only the link itself is replaced.
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return occupant{}, inTheWay(path, "is a link that leads nowhere")
	case err != nil:
		return occupant{}, err
	case !info.Mode().IsRegular():
		return occupant{}, inTheWay(path, "is not a file")
	case info.Size() == 0:
		return occupant{}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return occupant{}, err
	}
	defer func() { _ = file.Close() }()
	head, err := io.ReadAll(io.LimitReader(file, MaxKeys))
	return occupant{size: info.Size(), head: head}, err
}

// makeWayForFile checks a path, and copies a side file there that has other CAs.
// It returns that copy's path, if there is one.
func makeWayForFile(path string, authority *tlsutil.Authority) (string, error) {
	side, err := checkFileReplaceable(path)
	if err != nil || !side.holdsOtherKeys(authority) {
		return "", err
	}
	return datadir.KeepCopy(path + KeysSuffix)
}

// makeWay is makeWayForFile for an object.
func (b *bucket) makeWay(ctx context.Context, key string, authority *tlsutil.Authority) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stallTimeout, errStalled)
	defer cancel()
	location := func(key string) string { return S3Scheme + b.name + "/" + key }
	side, err := checkReplaceable(location(key), func(suffix string) (occupant, error) { return b.occupant(ctx, key+suffix) })
	if err != nil || !side.holdsOtherKeys(authority) {
		return "", err
	}
	for n := 1; ; n++ {
		kept := datadir.KeptName(key+KeysSuffix, n)
		earlier, err := b.occupant(ctx, kept)
		if err != nil {
			return "", err
		}
		if earlier.size == 0 {
			_, err := b.PutObject(ctx, b.name, kept, bytes.NewReader(side.head), side.size, minio.PutObjectOptions{SendContentMd5: true})
			return location(kept), err
		}
	}
}

func (b *bucket) occupant(ctx context.Context, key string) (occupant, error) {
	body, info, _, err := minio.Core{Client: b.Client}.GetObject(ctx, b.name, key, minio.GetObjectOptions{})
	// To a caller that may read objects but not list them, S3 denies access to a
	// missing one. An upload has always needed the right to read, to check its size.
	if missing(err) || minio.ToErrorResponse(err).Code == minio.AccessDenied {
		return occupant{}, nil
	}
	if err != nil {
		return occupant{}, err
	}
	defer func() { _ = body.Close() }()
	head, err := io.ReadAll(io.LimitReader(body, MaxKeys))
	return occupant{size: info.Size, head: head}, err
}

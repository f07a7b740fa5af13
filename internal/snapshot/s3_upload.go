package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
)

// upload copies a snapshot and its side file. The server checks each part's MD5,
// and shows the object only once it is whole.
func (b *bucket) upload(ctx context.Context, path, key string, report Report) error {
	defer debug.FreeOSMemory()
	side, err := readSideFile(path)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}

	ctx, moved, stop := b.unlessStalled(ctx)
	defer stop()
	// Parts that an outage has left behind cost money until they are dropped.
	_ = b.RemoveIncompleteUpload(ctx, b.name, key)
	options := minio.PutObjectOptions{PartSize: partSize, SendContentMd5: true}
	if _, err := b.PutObject(ctx, b.name, key+KeysSuffix, bytes.NewReader(side), int64(len(side)), options); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}

	progress := &uploading{file: file, size: info.Size(), moved: moved, report: report}
	options.Progress = progress
	// Given a reader that cannot seek, minio-go takes a snapshot for Google into memory.
	seekable := io.NewSectionReader(progress, 0, info.Size())
	if _, err := b.PutObject(ctx, b.name, key, seekable, info.Size(), options); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	stored, err := b.StatObject(ctx, b.name, key, minio.StatObjectOptions{})
	if err == nil && stored.Size != info.Size() {
		err = fmt.Errorf("the server has %d of %d bytes", stored.Size, info.Size())
	}
	return err
}

// uploading follows an upload at both ends. minio-go reads a whole part, or the whole
// file for its MD5, before it sends any of it, so either end rests for long.
type uploading struct {
	file   io.ReaderAt
	size   int64
	moved  func()
	report Report

	mu       sync.Mutex
	sent     int64
	reported time.Time
}

// ReadAt reads from the file.
func (u *uploading) ReadAt(p []byte, offset int64) (int, error) {
	defer u.note(0)
	return u.file.ReadAt(p, offset)
}

// Read is how minio-go tells of the bytes that it hands to the connection.
func (u *uploading) Read(p []byte) (int, error) {
	u.note(len(p))
	return len(p), nil
}

func (u *uploading) note(sent int) {
	u.moved()
	u.mu.Lock()
	defer u.mu.Unlock()
	u.sent = min(u.sent+int64(sent), u.size) // A part may be sent twice.
	if u.report != nil && time.Since(u.reported) > reportEvery {
		u.reported = time.Now()
		u.report(api.Progress{Doing: "uploading", Done: u.sent, Total: u.size})
	}
}

package snapshot

import (
	"archive/zip"
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// packing is how a snapshot is compressed.
type packing string

const (
	unpacked packing = ""
	zipped   packing = "zip"
	gzipped  packing = "gzip"
	zstded   packing = "zstd"
	// These are known only so that a refusal can name them.
	xzed    packing = "xz"
	bzipped packing = "bzip2"
)

// maxWindow is the memory that a zstd file may ask for. The zstd command has the same limit.
const maxWindow = 128 << 20

// packingOf goes by a file's first bytes, since names get lost.
func packingOf(path string) packing {
	file, err := os.Open(path)
	if err != nil {
		return unpacked
	}
	defer func() { _ = file.Close() }()
	head, _ := io.ReadAll(io.LimitReader(file, 8))
	for magic, kind := range map[string]packing{
		"PK\x03\x04": zipped, "\x1f\x8b": gzipped, "\x28\xb5\x2f\xfd": zstded, "\x50\x2a\x4d\x18": zstded, // The last is from pzstd.
		"\xfd7zXZ": xzed, "BZh": bzipped,
	} {
		if strings.HasPrefix(string(head), magic) {
			return kind
		}
	}
	return unpacked
}

// Fetch copies the source into a folder, uncompressed, and returns the file.
func (s Source) Fetch(dir datadir.Dir, folder string, report Report) (string, error) {
	received := filepath.Join(folder, "received")
	err := create(received, func(to *os.File) error {
		return copyWithin(dir, folder, to, report.Meter("copying", s, s.Size), s.Size)
	})
	kind := packingOf(received)
	if err != nil || kind == unpacked {
		return received, err
	}
	defer func() { _ = os.Remove(received) }()
	packed, err := os.Open(received)
	if err != nil {
		return "", err
	}
	defer func() { _ = packed.Close() }()
	contents, err := unpack(kind, packed, s.Size, report)
	if err != nil {
		return "", err
	}
	defer func() { _ = contents.Close() }()
	path := filepath.Join(folder, "unpacked")
	return path, create(path, func(to *os.File) error { return copyUnpacked(dir, to, contents, kind) })
}

func create(path string, fill func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return cmp.Or(fill(file), file.Close())
}

// unpack begins to read what a compressed file holds.
func unpack(kind packing, file *os.File, size int64, report Report) (io.ReadCloser, error) {
	metered := report.Meter("unpacking", file, size)
	switch kind {
	case gzipped:
		contents, err := gzip.NewReader(metered)
		if err != nil {
			return nil, badPacking(kind, err)
		}
		return contents, nil
	case zstded:
		contents, err := zstd.NewReader(metered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return contents.IOReadCloser(), nil
	case zipped:
		return unzip(file, size, report)
	case xzed, bzipped, unpacked:
	}
	return nil, problem.New(problem.BadRequest, "the snapshot is compressed with %s, and only gzip, zstd and zip are read", kind).
		Hintf("unpack it with `%s -d` first", kind)
}

func unzip(file *os.File, size int64, report Report) (io.ReadCloser, error) {
	archive, err := zip.NewReader(file, size)
	if err != nil {
		return nil, badPacking(zipped, err)
	}
	files := slices.DeleteFunc(archive.File, func(f *zip.File) bool { return f.FileInfo().IsDir() })
	if len(files) != 1 {
		return nil, unsound("it is a zip file of %d files, not of one", len(files))
	}
	inner, err := files[0].Open()
	if err != nil {
		return nil, badPacking(zipped, err)
	}
	return io.NopCloser(report.Meter("unpacking", inner, files[0].FileInfo().Size())), nil
}

func badPacking(kind packing, err error) error {
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return problem.New(problem.BadRequest, "the snapshot is compressed with a window above the limit of %d MiB", maxWindow>>20).
			Hintf("unpack it with `zstd -d --long=31` first")
	}
	return judge(etcdfile.DamageFromReader(err), fmt.Sprintf("it is a truncated or damaged %s file", kind))
}

// copyUnpacked is copyWithin for a stream whose size shows only at its end.
func copyUnpacked(dir datadir.Dir, to *os.File, contents io.Reader, kind packing) error {
	from := bufio.NewReader(contents)
	// Something else may unpack to any size, and is refused before it fills the disk.
	head, err := from.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return badPacking(kind, err)
	}
	if len(head) == 512 && string(head[257:262]) == "ustar" {
		return problem.New(problem.BadRequest, "this is a tar archive").Hintf("take the snapshot out of it with `tar -xf` first")
	}
	if !beginsDatabase(head) {
		return unsound("what this %s file holds is no database", kind)
	}
	for {
		if err := dir.CheckRoom(filepath.Dir(to.Name()), copyPart); err != nil {
			return err
		}
		// Not CopyN, which drops an error that comes with the last bytes.
		copied, err := io.Copy(to, io.LimitReader(from, copyPart))
		if err != nil {
			return badPacking(kind, err)
		}
		if err := to.Sync(); err != nil || copied == 0 {
			return err
		}
	}
}

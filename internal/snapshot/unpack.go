package snapshot

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// compression is the format in which a snapshot is compressed. Its value is the name of the tool.
type compression string

const (
	uncompressed compression = ""
	formatZip    compression = "zip"
	formatGzip   compression = "gzip"
	formatZstd   compression = "zstd"
	// These two are recognized only so that the refusal can name them.
	formatXz    compression = "xz"
	formatBzip2 compression = "bzip2"
)

// formatByMagic maps the first bytes of a file to its format.
var formatByMagic = map[string]compression{
	"PK\x03\x04":       formatZip,
	"\x1f\x8b":         formatGzip,
	"\x28\xb5\x2f\xfd": formatZstd,
	"\x50\x2a\x4d\x18": formatZstd, // pzstd begins with this frame.
	"\xfd7zXZ":         formatXz,
	"BZh":              formatBzip2,
}

const (
	// magicSize is at least the length of every key of formatByMagic.
	magicSize = 8
	// maxZstdWindow is the memory that a zstd file may ask for. The zstd command has the same limit.
	maxZstdWindow = 128 << 20
	tarHeaderSize = 512
)

// compressionOf looks at a file's first bytes, since a file may have been renamed. A file that
// cannot be read counts as uncompressed, and whoever reads it next reports the error.
func compressionOf(path string) compression {
	file, err := os.Open(path)
	if err != nil {
		return uncompressed
	}
	defer func() { _ = file.Close() }()

	head, _ := io.ReadAll(io.LimitReader(file, magicSize))
	for magic, format := range formatByMagic {
		if bytes.HasPrefix(head, []byte(magic)) {
			return format
		}
	}
	return uncompressed
}

// Fetch copies the source into a folder, unpacks it if it is compressed, and returns the path of
// the result. The caller owns the folder, and deletes it afterwards.
func (s Source) Fetch(dir datadir.Dir, folder string, report Report) (string, error) {
	received := filepath.Join(folder, "received")
	err := createFile(received, func(to *os.File) error {
		return copyCheckingRoom(dir, folder, to, report.Meter("copying", s, s.Size), s.Size)
	})
	if err != nil {
		return "", err
	}
	format := compressionOf(received)
	if format == uncompressed {
		return received, nil
	}

	defer func() { _ = os.Remove(received) }()
	compressed, err := os.Open(received)
	if err != nil {
		return "", err
	}
	defer func() { _ = compressed.Close() }()
	contents, err := openCompressed(format, compressed, s.Size, report)
	if err != nil {
		return "", err
	}
	defer func() { _ = contents.Close() }()

	unpacked := filepath.Join(folder, "unpacked")
	err = createFile(unpacked, func(to *os.File) error {
		return copyUnpacked(dir, to, contents, format)
	})
	return unpacked, err
}

// createFile creates a file that does not exist yet, and has fill write it.
func createFile(path string, fill func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	fillErr := fill(file)
	closeErr := file.Close()
	return cmp.Or(fillErr, closeErr)
}

// openCompressed returns a reader of what a compressed file holds.
func openCompressed(format compression, file *os.File, size int64, report Report) (io.ReadCloser, error) {
	metered := report.Meter("unpacking", file, size)
	switch format {
	case formatGzip:
		contents, err := gzip.NewReader(metered)
		if err != nil {
			return nil, explainUnpackError(format, err)
		}
		return contents, nil
	case formatZstd:
		contents, err := zstd.NewReader(metered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return contents.IOReadCloser(), nil
	case formatZip:
		return openZip(file, size, report)
	default:
		return nil, problem.New(problem.BadRequest,
			"the snapshot is compressed with %s, and the supervisor reads only gzip, zstd and zip", format).
			Hintf("unpack it with `%s -d` first", format)
	}
}

// openZip returns a reader of the only file in a zip archive.
func openZip(file *os.File, size int64, report Report) (io.ReadCloser, error) {
	archive, err := zip.NewReader(file, size)
	if err != nil {
		return nil, explainUnpackError(formatZip, err)
	}
	files := slices.DeleteFunc(archive.File, func(f *zip.File) bool { return f.FileInfo().IsDir() })
	if len(files) != 1 {
		return nil, invalidSnapshot("it is a zip file that holds %d files, and must hold exactly one", len(files))
	}
	contents, err := files[0].Open()
	if err != nil {
		return nil, explainUnpackError(formatZip, err)
	}
	return io.NopCloser(report.Meter("unpacking", contents, files[0].FileInfo().Size())), nil
}

func explainUnpackError(format compression, err error) error {
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return problem.New(problem.BadRequest,
			"the snapshot is compressed with a window above the limit of %d MiB", maxZstdWindow>>20).
			Hintf("unpack it with `zstd -d --long=31` first")
	}
	return explainFailedCheck(etcdfile.DamageFromReader(err), fmt.Sprintf("it is a truncated or damaged %s file", format))
}

// copyUnpacked is copyCheckingRoom for a stream whose size is not known before its end.
func copyUnpacked(dir datadir.Dir, to *os.File, contents io.Reader, format compression) error {
	from := bufio.NewReader(contents)
	if err := checkHoldsDatabase(from, format); err != nil {
		return err
	}
	for {
		if err := dir.CheckRoom(filepath.Dir(to.Name()), copyPartSize); err != nil {
			return err
		}
		// io.CopyN would drop an error that comes together with the last bytes of a part.
		copied, err := io.Copy(to, io.LimitReader(from, copyPartSize))
		if err != nil {
			return explainUnpackError(format, err)
		}
		if err := to.Sync(); err != nil {
			return err
		}
		if copied == 0 {
			return nil
		}
	}
}

// checkHoldsDatabase looks at the first bytes without consuming them. A file that is not a snapshot
// may unpack to any size, so it is refused before it fills the disk.
func checkHoldsDatabase(contents *bufio.Reader, format compression) error {
	head, err := contents.Peek(tarHeaderSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return explainUnpackError(format, err)
	}
	if beginsAsTar(head) {
		return problem.New(problem.BadRequest, "this is a tar archive").
			Hintf("take the snapshot out of it with `tar -xf` first")
	}
	if !beginsAsDatabase(head) {
		return invalidSnapshot("the content of this %s file is no database", format)
	}
	return nil
}

func beginsAsTar(head []byte) bool {
	const magicOffset = 257
	return len(head) == tarHeaderSize && bytes.HasPrefix(head[magicOffset:], []byte("ustar"))
}

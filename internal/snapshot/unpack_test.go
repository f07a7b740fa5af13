package snapshot

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

func TestCompressedSnapshots(t *testing.T) {
	database := binary.NativeEndian.AppendUint32(make([]byte, 16), 0xED0CDAED)
	database = append(database, strings.Repeat("some keys", 5000)...)
	pack := func(content []byte, open func(io.Writer) (io.Writer, io.Closer)) []byte {
		var packed bytes.Buffer
		to, end := open(&packed)
		must(to.Write(content))
		must(0, end.Close())
		return packed.Bytes()
	}
	asGzip := func(w io.Writer) (io.Writer, io.Closer) { z := gzip.NewWriter(w); return z, z }
	asZstd := func(w io.Writer) (io.Writer, io.Closer) { z := must(zstd.NewWriter(w)); return z, z }
	asZip := func(w io.Writer) (io.Writer, io.Closer) { z := zip.NewWriter(w); return must(z.Create("db")), z }
	asTar := func(w io.Writer) (io.Writer, io.Closer) {
		z := tar.NewWriter(w)
		must(0, z.WriteHeader(&tar.Header{Name: "db", Size: int64(len(database))}))
		return z, z
	}
	gz, zst := pack(database, asGzip), pack(database, asZstd)
	for name, c := range map[string]struct {
		file    []byte
		refusal string
	}{
		"plain":        {file: database},
		"gzip":         {file: gz},
		"zstd":         {file: zst},
		"zip":          {file: pack(database, asZip)},
		"cut gzip":     {gz[:len(gz)-4], "truncated or damaged gzip"},
		"cut zstd":     {zst[:len(zst)-2], "truncated or damaged zstd"},
		"altered gzip": {slices.Concat(gz[:len(gz)-8], []byte("12345678")), "truncated or damaged gzip"},
		"tar":          {pack(pack(database, asTar), asGzip), "tar archive"},
		"zeros":        {pack(make([]byte, 1<<20), asZstd), "is no database"},
		"huge window":  {[]byte("\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00"), "above the limit"},
		"xz":           {[]byte("\xfd7zXZ\x00"), "compressed with xz"},
	} {
		folder := t.TempDir()
		source := Source{ReadCloser: io.NopCloser(bytes.NewReader(c.file)), Size: int64(len(c.file))}
		path, err := source.Fetch(datadir.Dir(folder), folder, nil)
		if c.refusal != "" {
			if err == nil || !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("%s: got %v", name, err)
			}
		} else if err != nil || !bytes.Equal(must(os.ReadFile(path)), database) {
			t.Errorf("%s: got other bytes, or %v", name, err)
		}
	}
}

func TestOtherPeoplesSnapshotsAreListed(t *testing.T) {
	modified, named := time.Unix(5, 0), time.Unix(1767225600, 0)
	for name, want := range map[string]Entry{
		"etcd-snapshot-server-1-1767225600": {Node: "server-1", CreatedAt: named},
		"on-demand-a-1767225600.zip":        {Node: "a", CreatedAt: named},
		"before-upgrade-a-1767225600":       {CreatedAt: named},
		"etcd.db.gz":                        {CreatedAt: modified},
		"etcd.db.zst":                       {CreatedAt: modified},
		"notes.txt.gz":                      {},
		"etcd.db.keys.age":                  {},
		".on-demand-a-1767225600":           {},
	} {
		got, listed := describe(name, name, 1, modified)
		differs := got.Kind != Other || got.Node != want.Node || !got.CreatedAt.Equal(want.CreatedAt)
		if listed == want.CreatedAt.IsZero() || listed && differs {
			t.Errorf("%s: got %+v, %t", name, got, listed)
		}
	}
}

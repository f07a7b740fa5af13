package etcdfile

// This file reads etcd's write-ahead log record by record, without holding
// it in memory as etcd's own reader does. It changes no file.

import (
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"regexp"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// segmentName matches the files that etcd reads. It ignores all others, such as
// somebody's "copy.wal", so their contents are no damage.
var segmentName = regexp.MustCompile(`^[0-9a-f]{16}-[0-9a-f]{16}\.wal$`)

// Segments lists a member's WAL files, oldest first.
func Segments(dir datadir.Dir) (paths []string, err error) {
	folder := etcddir.ToWALDir(dir.Etcd())
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if segmentName.MatchString(e.Name()) {
			paths = append(paths, filepath.Join(folder, e.Name()))
		}
	}
	return paths, err
}

// WAL reads consecutive segments, once.
type WAL struct {
	files   []*os.File
	decoder wal.Decoder
	// entered counts the segments whose first record has been read.
	entered int
}

// OpenWAL opens segments for reading.
func OpenWAL(paths ...string) (*WAL, error) {
	l := new(WAL)
	var readers []fileutil.FileReader
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			l.Close()
			return nil, err
		}
		l.files, readers = append(l.files, file), append(readers, fileutil.NewFileReader(file))
	}
	l.decoder = wal.NewDecoder(readers...)
	return l, nil
}

// Close releases the files.
func (l *WAL) Close() {
	for _, file := range l.files {
		_ = file.Close()
	}
}

// Records yields the records as they were written, and ends after the first error.
// That error is damage, unless the operating system failed to read the file.
func (l *WAL) Records() iter.Seq2[*walpb.Record, error] {
	return func(yield func(*walpb.Record, error) bool) {
		for {
			record, err := l.next()
			if errors.Is(err, io.EOF) || !yield(record, DamageFromReader(err)) || err != nil {
				return
			}
		}
	}
}

func (l *WAL) next() (*walpb.Record, error) {
	record := new(walpb.Record)
	if err := l.decoder.Decode(record); err != nil || record.GetType() != wal.CrcType {
		return record, err
	}
	l.entered++
	if last := l.decoder.LastCRC(); last != 0 && record.Validate(last) != nil {
		return nil, errors.New("one segment does not follow the other")
	}
	l.decoder.UpdateCRC(record.GetCrc())
	return record, nil
}

// Torn says whether the error that ended Records is what a crash in mid-write
// leaves. Before the last segment, the same error is damage. CheckTail tells
// whether the write was really the last.
func (l *WAL) Torn(err error) bool {
	return errors.Is(err, io.ErrUnexpectedEOF) && l.entered == len(l.files)
}

package etcdfile

// This file reads the WAL one record at a time. etcd's own reader holds all entries in
// memory (WAL.ReadAll in storage/wal/wal.go).

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// WAL reads consecutive segments, once. It takes no lock and changes no file.
type WAL struct {
	files   []*os.File
	decoder wal.Decoder
	// segmentsEntered counts the segments whose first record has been read.
	segmentsEntered int
}

// OpenWAL opens segments for reading. They must be given oldest first.
func OpenWAL(paths ...string) (*WAL, error) {
	log := new(WAL)
	var readers []fileutil.FileReader
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			log.Close()
			return nil, err
		}
		log.files = append(log.files, file)
		readers = append(readers, fileutil.NewFileReader(file))
	}
	log.decoder = wal.NewDecoder(readers...)
	return log, nil
}

// Close releases the files.
func (w *WAL) Close() {
	for _, file := range w.files {
		_ = file.Close()
	}
}

// Records yields the WAL records as they were written, and ends after the first error.
// That error is marked as damage, unless the operating system failed to read the file.
func (w *WAL) Records() iter.Seq2[*walpb.Record, error] {
	return func(yield func(*walpb.Record, error) bool) {
		for {
			record, err := w.next()
			if errors.Is(err, io.EOF) {
				return
			}
			wantsMore := yield(record, DamageFromReader(err))
			if !wantsMore || err != nil {
				return
			}
		}
	}
}

// next reads one WAL record.
//
// Each record's checksum continues that of the one before. A segment begins with a record
// that holds the checksum at which the previous segment ended (WAL.cut in
// storage/wal/wal.go). The decoder leaves it to its caller to compare the two.
func (w *WAL) next() (*walpb.Record, error) {
	record := new(walpb.Record)
	if err := w.decoder.Decode(record); err != nil {
		return record, err
	}
	if record.GetType() != wal.CrcType {
		return record, nil
	}
	w.segmentsEntered++
	checksumSoFar := w.decoder.LastCRC() // It is zero in the first segment that is read.
	if checksumSoFar != 0 && record.Validate(checksumSoFar) != nil {
		return nil, errors.New("one of its files does not continue the file before it")
	}
	w.decoder.UpdateCRC(record.GetCrc())
	return record, nil
}

// Torn reports whether the error that ended Records is what a crash in the middle of a
// write leaves. etcd repairs that in the last segment only (Repair in
// storage/wal/repair.go), so the same error in an earlier one is damage. CheckTail tells
// whether the write was really the last.
func (w *WAL) Torn(err error) bool {
	inLastSegment := w.segmentsEntered == len(w.files)
	return errors.Is(err, io.ErrUnexpectedEOF) && inLastSegment
}

// logVisitor receives what walkLog decodes. Either function may be nil.
type logVisitor struct {
	entry func(*raftpb.Entry)
	// snapshot gets each WAL record which notes that a database has the log up to an index.
	snapshot func(*walpb.Snapshot)
}

// walkLog decodes a member's whole WAL, in the order of writing. That includes entries
// which a later leader has overwritten.
func walkLog(dir datadir.Dir, visitor logVisitor) error {
	paths, err := Segments(dir)
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		return Damage("the etcd directory has no WAL")
	}
	log, err := OpenWAL(paths...)
	if err != nil {
		return err
	}
	defer log.Close()
	for record, err := range log.Records() {
		if log.Torn(err) {
			break // That write was never synced, and so never acknowledged.
		}
		if err != nil {
			return fmt.Errorf("read the WAL: %w", err)
		}
		if err := visitor.visit(record); err != nil {
			return Damage("read the WAL: %w", err)
		}
	}
	return nil
}

// visit decodes an entry or a snapshot even if nobody wants it, so that damage is found.
func (v logVisitor) visit(record *walpb.Record) error {
	switch record.GetType() {
	case wal.EntryType:
		entry := new(raftpb.Entry)
		if err := proto.Unmarshal(record.GetData(), entry); err != nil {
			return err
		}
		if v.entry != nil {
			v.entry(entry)
		}
	case wal.SnapshotType:
		snapshot := new(walpb.Snapshot)
		if err := proto.Unmarshal(record.GetData(), snapshot); err != nil {
			return err
		}
		if v.snapshot != nil {
			v.snapshot(snapshot)
		}
	}
	return nil
}

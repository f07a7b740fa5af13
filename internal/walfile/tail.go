package walfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// frame is the size of the length before each record, and what records are padded to.
const frame = 8

// CheckTail fails if a stopped member's log goes on past the point where etcd
// would stop reading it.
//
// In the last segment etcd takes a zeroed sector, or a length that is zero or too
// great, for a write that a crash cut short. It erases all that follows and runs
// on, having forgotten entries that it acknowledged and votes that it cast.
func CheckTail(dir datadir.Dir) error {
	paths, err := Segments(dir)
	if err != nil || len(paths) == 0 {
		return err
	}
	log, err := Open(paths[len(paths)-1])
	if err != nil {
		return err
	}
	defer log.Close()
	for err == nil {
		_, err = log.next()
	}
	file, end := log.files[0], log.decoder.LastOffset()
	rest, err := writtenAfter(file, end)
	if err == nil && showsSync(rest) {
		err = fmt.Errorf("the WAL is unreadable at byte %d of %s, and goes on after that", end, file.Name())
	}
	return err
}

// writtenAfter leaves out the space that is only reserved, which is most of a segment.
func writtenAfter(file *os.File, start int64) ([]byte, error) {
	end := start
	for {
		data, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		}
		if err == nil {
			end, err = file.Seek(data, unix.SEEK_HOLE)
		}
		if err != nil {
			return nil, err
		}
	}
	rest := make([]byte, end-start)
	_, err := io.ReadFull(io.NewSectionReader(file, start, end-start), rest)
	return rest, err
}

// showsSync says whether rest proves that all before it had been synced.
//
// Sound records alone do not, since a power cut may keep any sectors of the last
// write. But a write is some entries and then at most one other record, and one
// with an entry is synced before the next begins.
func showsSync(rest []byte) bool {
	checksums := crc32.MakeTable(crc32.Castagnoli)
	var previous *walpb.Record
	for ended := false; len(rest) >= frame; {
		record, size := recordAt(rest)
		// Each checksum continues the one before.
		follows := record != nil && previous != nil && record.GetCrc() == crc32.Update(previous.GetCrc(), checksums, record.GetData())
		if follows && ended {
			return true
		}
		ended = follows && previous.GetType() == wal.EntryType && record.GetType() != wal.EntryType
		previous, rest = record, rest[size:]
	}
	return false
}

// recordAt returns the record that data seems to begin with, or nil, and where to look next.
func recordAt(data []byte) (record *walpb.Record, next uint64) {
	length := binary.LittleEndian.Uint64(data) & (1<<56 - 1) // The top byte describes the padding.
	next = frame + (length+frame-1)/frame*frame
	record = new(walpb.Record)
	if length == 0 || next > uint64(len(data)) || proto.Unmarshal(data[frame:frame+length], record) != nil || record.GetType() == 0 {
		return nil, frame
	}
	return record, next
}

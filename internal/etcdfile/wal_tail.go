package etcdfile

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"

	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// frame is the size of the length before each record, and what records are padded to.
const frame = 8

// Tail is how the last segment ends.
type Tail struct {
	// Index is that of its last entry, or of a later snapshot.
	Index uint64
	// Full means that etcd was due to begin the next segment.
	Full bool
}

// CheckTail fails if a stopped member's last segment has lost records that were synced.
//
// There etcd takes a zeroed sector, or a length that is zero or too great, for a
// write that a crash cut short. It erases all that follows and runs on, having
// forgotten entries that it acknowledged and votes that it cast.
func CheckTail(dir datadir.Dir) (tail Tail, err error) {
	paths, err := Segments(dir)
	if err != nil || len(paths) == 0 {
		return tail, err
	}
	log, err := OpenWAL(paths[len(paths)-1])
	if err != nil {
		return tail, err
	}
	defer log.Close()
	var last raftpb.Entry
	var lastData []byte
	var snapshot walpb.Snapshot
	headed := false
	for record, err := range log.Records() {
		switch {
		case IsDamage(err): // What follows this place decides whether it is a torn write.
		case err != nil:
			return tail, err
		case record.GetType() == wal.MetadataType:
			headed = true
		case record.GetType() == wal.EntryType:
			lastData = record.GetData()
		case record.GetType() == wal.SnapshotType:
			_ = proto.Unmarshal(record.GetData(), &snapshot) // etcd refuses one that is malformed.
		}
	}
	_ = proto.Unmarshal(lastData, &last)
	file, end := log.files[0], log.decoder.LastOffset()
	rest, err := writtenAfter(file, end)
	switch {
	case err != nil:
		return tail, err
	case !headed: // A segment gets its name only once its head is synced.
		return tail, Damage("the WAL is unreadable at the start of %s", file.Name())
	case showsSync(rest):
		return tail, Damage("the WAL is unreadable at byte %d of %s, and goes on after that", end, file.Name())
	}
	// etcd builds on what a killed process left in the page cache without syncing
	// it, which after a power cut would look like damage.
	return Tail{Index: max(last.GetIndex(), snapshot.GetIndex()), Full: end >= wal.SegmentSizeBytes}, file.Sync()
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
// write. But etcd syncs a write with an entry, a vote or a snapshot before it begins
// the next. The one thing that misleads this is a torn value that holds a WAL itself.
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
		ended = follows && endsSyncedWrite(previous, record)
		previous, rest = record, rest[size:]
	}
	return false
}

// endsSyncedWrite rests on a write being some entries and then at most one other record.
func endsSyncedWrite(previous, record *walpb.Record) bool {
	if previous.GetType() != wal.StateType || record.GetType() != wal.StateType {
		return record.GetType() == wal.SnapshotType || previous.GetType() == wal.EntryType && record.GetType() == wal.StateType
	}
	var before, after raftpb.HardState
	return proto.Unmarshal(previous.GetData(), &before) == nil && proto.Unmarshal(record.GetData(), &after) == nil && raft.MustSync(&after, &before, 0)
}

// recordAt returns the record that data seems to begin with, or nil, and where to look next.
func recordAt(data []byte) (record *walpb.Record, next uint64) {
	length := binary.LittleEndian.Uint64(data) & (1<<56 - 1) // The top byte describes the padding.
	next = frame + (length+frame-1)/frame*frame
	if length == 0 || next > uint64(len(data)) {
		return nil, frame
	}
	if record = new(walpb.Record); proto.Unmarshal(data[frame:frame+length], record) != nil || record.GetType() == 0 {
		return nil, frame
	}
	return record, next
}

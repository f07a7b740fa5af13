package etcdfile

// This file finds damage at the end of the WAL that etcd would not notice.
//
// In the last segment, etcd takes a zeroed sector, or a length that is zero or too great,
// for a write that a crash cut short (decodeRecord and isTornEntry in
// storage/wal/decoder.go). It erases all that follows (WAL.ReadAll in storage/wal/wal.go,
// and Repair in storage/wal/repair.go) and runs on. If the cause was a bad disk, it has
// then forgotten entries that it acknowledged and votes that it cast.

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

// Each WAL record is preceded by its length, and padded (encodeFrameSize in
// storage/wal/encoder.go).
const (
	// frameSize is the size of the length field. Records are padded to a multiple of it.
	frameSize = 8
	// lengthMask leaves out the top byte of the length field, which describes the padding.
	lengthMask = 1<<56 - 1
)

// CheckLog fails if a stopped member's WAL has lost records, where etcd would not notice
// and a crash cannot be the cause.
//
// It runs in the caller's process, and may panic on a damaged database.
func CheckLog(dir datadir.Dir) error {
	tail, err := CheckTail(dir)
	if err != nil || !tail.Full {
		return err
	}
	// A full segment without a successor has two explanations: etcd crashed before it had
	// made the next one, or the next one is lost. The database tells them apart.
	//
	// In general a follower's database may be ahead of its log, since it applies a batch
	// while it saves it (raftNode.start in etcdserver/raft.go). But the batch that fills a
	// segment is in that segment, and etcd takes no further batch until the next segment
	// exists (WAL.Save in storage/wal/wal.go).
	database, err := readSummary(databasePath(dir))
	isAhead := err == nil && database.index > tail.Index
	if isAhead {
		return Damage("the WAL lacks its last file: it ends at entry %d, and the database at %d",
			tail.Index, database.index)
	}
	return nil
}

// Tail is how the last segment ends.
type Tail struct {
	// Index is that of its last entry, or of a later snapshot.
	Index uint64
	// Full means that etcd was due to begin the next segment.
	Full bool
}

// CheckTail fails if a stopped member's last segment has lost records that were synced.
// Otherwise it syncs that segment, and says how it ends.
func CheckTail(dir datadir.Dir) (Tail, error) {
	paths, err := Segments(dir)
	if err != nil || len(paths) == 0 {
		return Tail{}, err
	}
	log, err := OpenWAL(paths[len(paths)-1])
	if err != nil {
		return Tail{}, err
	}
	defer log.Close()
	file := log.files[0]

	readable, err := scanReadablePart(log)
	if err != nil {
		return Tail{}, err
	}
	rest, err := writtenAfter(file, readable.length)
	if err != nil {
		return Tail{}, err
	}
	// A segment gets its name only once its metadata is synced (Create and WAL.cut in
	// storage/wal/wal.go), so no crash leaves one without.
	if !readable.hasMetadata {
		return Tail{}, Damage("the WAL is unreadable at the start of %s", file.Name())
	}
	if provesEarlierSync(rest) {
		return Tail{}, Damage("the WAL is unreadable at byte %d of %s, and goes on after that",
			readable.length, file.Name())
	}

	// A killed etcd may have left records in the page cache only. The next etcd would
	// build on them without syncing them first, which after a power cut would look like
	// damage.
	err = file.Sync()
	return Tail{Index: readable.lastIndex, Full: readable.length >= wal.SegmentSizeBytes}, err
}

// readablePart describes a segment up to the place where etcd would stop reading.
type readablePart struct {
	length      int64
	hasMetadata bool
	// lastIndex is that of the last entry, or of a later snapshot.
	lastIndex uint64
}

// scanReadablePart reads one segment as far as it can be decoded. A record that cannot
// is no error here: what follows it decides whether it is a torn write.
func scanReadablePart(log *WAL) (readablePart, error) {
	var part readablePart
	var lastEntryData []byte
	var lastSnapshot walpb.Snapshot
	for record, err := range log.Records() {
		if IsDamage(err) {
			break
		}
		if err != nil {
			return readablePart{}, err
		}
		switch record.GetType() {
		case wal.MetadataType:
			part.hasMetadata = true
		case wal.EntryType:
			lastEntryData = record.GetData()
		case wal.SnapshotType:
			_ = proto.Unmarshal(record.GetData(), &lastSnapshot) // etcd itself refuses a malformed one.
		}
	}
	var lastEntry raftpb.Entry
	_ = proto.Unmarshal(lastEntryData, &lastEntry) // The same holds for an entry.
	part.lastIndex = max(lastEntry.GetIndex(), lastSnapshot.GetIndex())
	part.length = log.decoder.LastOffset()
	return part, nil
}

// writtenAfter returns a segment from start to the last byte that was ever written. It
// leaves out the space after that, which etcd has only reserved (filePipeline.alloc in
// storage/wal/file_pipeline.go) and which is most of a segment.
func writtenAfter(file *os.File, start int64) ([]byte, error) {
	end := start
	for {
		nextData, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break // There is no more data.
		}
		if err != nil {
			return nil, err
		}
		end, err = file.Seek(nextData, unix.SEEK_HOLE)
		if err != nil {
			return nil, err
		}
	}
	rest := make([]byte, end-start)
	_, err := io.ReadFull(io.NewSectionReader(file, start, end-start), rest)
	return rest, err
}

// provesEarlierSync reports whether the bytes after an unreadable place show that this
// place had been synced, so that no crash can have torn it.
//
// Sound records alone do not show it, since a power cut may keep any sectors of the last
// write. But etcd syncs a write with an entry, a vote or a snapshot before it begins the
// next (WAL.Save and WAL.SaveSnapshot in storage/wal/wal.go). So the proof is the end of
// such a write, with one more record after it.
//
// The one thing that misleads this is a torn client's value that holds a WAL itself.
func provesEarlierSync(rest []byte) bool {
	var previous *walpb.Record
	previousEndsSyncedWrite := false
	for len(rest) >= frameSize {
		record, size := recordAt(rest)
		continues := continuesChecksum(previous, record)
		if continues && previousEndsSyncedWrite {
			return true
		}
		previousEndsSyncedWrite = continues && endsSyncedWrite(previous, record)
		previous = record
		rest = rest[size:]
	}
	return false
}

// continuesChecksum reports whether etcd wrote a record directly after another. Each
// checksum is a CRC-32C that continues the one before (encoder.encode in
// storage/wal/encoder.go). Either record may be nil.
func continuesChecksum(previous, record *walpb.Record) bool {
	if previous == nil || record == nil {
		return false
	}
	table := crc32.MakeTable(crc32.Castagnoli) // The standard library makes this one only once.
	return record.GetCrc() == crc32.Update(previous.GetCrc(), table, record.GetData())
}

// endsSyncedWrite reports whether a record is certainly the last of a write that etcd
// synced. A write is one snapshot, or any number of entries and then at most one state.
func endsSyncedWrite(previous, record *walpb.Record) bool {
	switch {
	case record.GetType() == wal.SnapshotType:
		return true
	case record.GetType() != wal.StateType:
		return false
	case previous.GetType() == wal.EntryType:
		return true
	case previous.GetType() == wal.StateType:
		return changesTermOrVote(previous, record)
	}
	return false
}

// changesTermOrVote compares two records of raft's state. etcd does not sync a state in
// which only the commit index has changed (MustSync in go.etcd.io/raft/v3, rawnode.go).
func changesTermOrVote(previous, record *walpb.Record) bool {
	var before, after raftpb.HardState
	if err := proto.Unmarshal(previous.GetData(), &before); err != nil {
		return false
	}
	if err := proto.Unmarshal(record.GetData(), &after); err != nil {
		return false
	}
	return raft.MustSync(&after, &before, 0)
}

// recordAt returns the WAL record that data seems to begin with, or nil, and how many
// bytes to skip to the next place where one may begin.
func recordAt(data []byte) (record *walpb.Record, size uint64) {
	length := binary.LittleEndian.Uint64(data) & lengthMask
	paddedLength := (length + frameSize - 1) / frameSize * frameSize
	size = frameSize + paddedLength
	if length == 0 || size > uint64(len(data)) {
		return nil, frameSize
	}
	record = new(walpb.Record)
	err := proto.Unmarshal(data[frameSize:frameSize+length], record)
	if err != nil || record.GetType() == 0 {
		return nil, frameSize
	}
	return record, size
}

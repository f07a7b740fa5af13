package etcdfile

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

// logOutline is a member's log without the entries' data, so that it fits in memory.
type logOutline struct {
	// entries are in order. Those that a later leader overwrote are left out.
	entries []entryOutline
	// snapshot is the last snapshot that the WAL notes.
	snapshot entryOutline
	// received is the last snapshot that stands for a database from the leader. The
	// writes in that database are not among the entries.
	received entryOutline
}

// entryOutline is the place of an entry in the log.
type entryOutline struct {
	index, term uint64
	// isWrite means that the entry may raise the revision.
	isWrite bool
}

func readOutline(dir datadir.Dir) (logOutline, error) {
	var outline logOutline
	err := walkLog(dir, logVisitor{entry: outline.addEntry, snapshot: outline.addSnapshot})
	return outline, err
}

// addEntry appends an entry. The WAL itself is only ever appended to, so an index that
// comes again replaces the earlier entry and all after it (WAL.ReadAll in
// storage/wal/wal.go).
func (o *logOutline) addEntry(entry *raftpb.Entry) {
	for len(o.entries) > 0 && o.lastEntry().index >= entry.GetIndex() {
		o.entries = o.entries[:len(o.entries)-1]
	}
	o.entries = append(o.entries, entryOutline{
		index:   entry.GetIndex(),
		term:    entry.GetTerm(),
		isWrite: mayRaiseRevision(requestIn(entry)),
	})
}

// addSnapshot notes a snapshot. A member takes its own only of entries that it has, so
// one that lies past the last entry came from the leader.
func (o *logOutline) addSnapshot(snapshot *walpb.Snapshot) {
	o.snapshot = entryOutline{index: snapshot.GetIndex(), term: snapshot.GetTerm()}
	if len(o.entries) == 0 || o.lastEntry().index < o.snapshot.index {
		o.received = o.snapshot
	}
}

// lastEntry must not be called on an outline without entries.
func (o *logOutline) lastEntry() entryOutline { return o.entries[len(o.entries)-1] }

// end returns the term and index of the last entry, or of a snapshot that is later.
func (o *logOutline) end() cluster.LogEnd {
	ofSnapshot := cluster.LogEnd{Term: o.snapshot.term, Index: o.snapshot.index}
	if len(o.entries) == 0 {
		return ofSnapshot
	}
	ofEntries := cluster.LogEnd{Term: o.lastEntry().term, Index: o.lastEntry().index}
	if ofEntries.After(ofSnapshot) {
		return ofEntries
	}
	return ofSnapshot
}

// lastWriteTerm returns the term of the last write. A received database may hold writes
// that the log does not show, so its term counts too.
func (o *logOutline) lastWriteTerm() uint64 {
	term := o.received.term
	for _, entry := range o.entries {
		if entry.isWrite {
			term = max(term, entry.term)
		}
	}
	return term
}

// notAppliedTo returns the entries that a database lacks. An entry from an earlier term
// than the database's is left over from before the leader sent that database.
func (o *logOutline) notAppliedTo(database databaseSummary) []entryOutline {
	var pending []entryOutline
	for _, entry := range o.entries {
		if entry.index > database.index && entry.term >= database.term {
			pending = append(pending, entry)
		}
	}
	return pending
}

func countWrites(entries []entryOutline) int64 {
	var count int64
	for _, entry := range entries {
		if entry.isWrite {
			count++
		}
	}
	return count
}

// requestIn returns what an entry asks of the store. It returns nil for a change of
// membership, and for the empty entry of a new leader (EtcdServer.applyEntryNormal in
// etcdserver/server.go).
func requestIn(entry *raftpb.Entry) *pb.InternalRaftRequest {
	if entry.GetType() != raftpb.EntryNormal || len(entry.GetData()) == 0 {
		return nil
	}
	request := new(pb.InternalRaftRequest)
	if err := proto.Unmarshal(entry.GetData(), request); err != nil {
		return nil
	}
	return request
}

// mayRaiseRevision reports whether a request, which may be nil, can change keys. Each
// such request raises the revision by one at most, and not at all if it changes nothing
// (storeTxnWrite.End in storage/mvcc/kvstore_txn.go).
func mayRaiseRevision(request *pb.InternalRaftRequest) bool {
	return request.GetPut() != nil ||
		request.GetDeleteRange() != nil ||
		request.GetTxn() != nil ||
		request.GetLeaseRevoke() != nil
}

package etcdfile

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"

	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
)

const sector = 512

// sample is a segment that etcd's own code wrote.
type sample struct {
	dir   datadir.Dir
	path  string
	bytes []byte
	// syncs has the log's length at each sync.
	syncs []int
}

// write logs twelve batches of entries. A commit, which etcd does not sync, comes
// with a batch, or after it, or both.
func write(t *testing.T, random *rand.Rand) sample {
	s := sample{dir: datadir.Dir(t.TempDir())}
	log := must(wal.Create(zap.NewNop(), etcddir.ToWALDir(s.dir.Etcd()), nil))
	defer log.Close()
	s.path = must(Segments(s.dir))[0]
	var index uint64
	commit := func() *raftpb.HardState { return &raftpb.HardState{Term: new(uint64(0)), Commit: new(index)} }
	for range 12 {
		var state *raftpb.HardState
		when := 1 + random.IntN(3)
		if when&1 != 0 {
			state = commit()
		}
		entries := make([]*raftpb.Entry, 1+random.IntN(4))
		for i := range entries {
			index++
			entries[i] = &raftpb.Entry{Index: new(index), Data: bytes.Repeat([]byte{'x'}, random.IntN(400))}
		}
		must(0, log.Save(state, entries))
		end, _ := s.etcdReads()
		s.syncs = append(s.syncs, end)
		if when&2 != 0 && len(s.syncs) < 12 {
			must(0, log.Save(commit(), nil))
		}
	}
	s.bytes = must(os.ReadFile(s.path))[:s.syncs[11]+2*sector]
	return s
}

// etcdReads says how far etcd gets, and whether it would run on from there.
func (s sample) etcdReads() (end int, runs bool) {
	log := must(OpenWAL(s.path))
	defer log.Close()
	var err error
	for err == nil {
		_, err = log.next()
	}
	return int(log.decoder.LastOffset()), errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func (s sample) check(harm func(segment []byte)) error {
	harmed := slices.Clone(s.bytes)
	harm(harmed)
	file := must(os.OpenFile(s.path, os.O_WRONLY, 0))
	defer file.Close()
	must(file.Write(harmed))
	_, err := CheckTail(s.dir)
	return err
}

func TestDamageBeforeTheLastWritesIsFound(t *testing.T) {
	s := write(t, rand.New(rand.NewPCG(1, 1)))
	unnoticed := 0
	for _, junk := range [][]byte{make([]byte, frameSize), make([]byte, sector), bytes.Repeat([]byte{0xa5}, sector)} {
		for at := 0; at+len(junk) <= s.syncs[9]; at += frameSize {
			if s.check(func(segment []byte) { copy(segment[at:], junk) }) == nil {
				t.Fatalf("%d bytes of %#x at byte %d went unnoticed", len(junk), junk[0], at)
			}
			if _, runs := s.etcdReads(); runs {
				unnoticed++
			}
		}
	}
	if unnoticed == 0 {
		t.Error("etcd refuses all of these itself")
	}
}

func TestPowerCutIsNoDamage(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 2))
		s := write(t, random)
		for last := 1; last < len(s.syncs); last++ {
			for range 8 {
				if err := s.check(func(segment []byte) {
					clear(segment[s.syncs[last]:])
					for at := s.syncs[last-1]; at < s.syncs[last]; at += sector - at%sector {
						if random.IntN(3) == 0 {
							clear(segment[at : at+sector-at%sector])
						}
					}
				}); err != nil {
					t.Fatalf("seed %d, write %d: %v", seed, last, err)
				}
			}
		}
	}
}

func TestRecordsAreFoundPastAHoleInTheFile(t *testing.T) {
	s := write(t, rand.New(rand.NewPCG(3, 3)))
	must(0, os.WriteFile(s.path, s.bytes[:s.syncs[0]], 0o600))
	file := must(os.OpenFile(s.path, os.O_WRONLY, 0))
	defer file.Close()
	must(file.WriteAt(s.bytes[s.syncs[5]:], 1<<20))
	if _, err := CheckTail(s.dir); err == nil {
		t.Error("the hole went unnoticed")
	}
}

func TestVotesPastAHoleAreFoundAndCommitsAreNot(t *testing.T) {
	for _, votes := range []bool{true, false} {
		s := sample{dir: datadir.Dir(t.TempDir())}
		log := must(wal.Create(zap.NewNop(), etcddir.ToWALDir(s.dir.Etcd()), nil))
		s.path = must(Segments(s.dir))[0]
		start, _ := s.etcdReads()
		for i := range uint64(5) {
			state := &raftpb.HardState{Commit: new(i + 1)}
			if votes {
				state.Term = new(i + 1)
			}
			must(0, log.Save(state, nil))
		}
		must(0, log.Close())
		s.bytes = must(os.ReadFile(s.path))
		if err := s.check(func(segment []byte) { clear(segment[start : start+frameSize]) }); (err != nil) != votes {
			t.Errorf("with votes %t: %v", votes, err)
		}
	}
}

package snapshot

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Kind says who asked for a snapshot.
type Kind string

// The kinds. Only Scheduled is ever pruned; Other is a file with a foreign name.
const (
	Scheduled Kind = "scheduled"
	Manual    Kind = "manual"
	Other     Kind = "other"
)

// KeysSuffix follows a snapshot's name in that of its side file.
const KeysSuffix = ".keys.age"

const timeInName = "20060102T150405.000Z"

// Entry is one line of `snapshot list`.
type Entry struct {
	Name string `json:"name"`
	// Location is what `snapshot restore` takes.
	Location  string     `json:"location"`
	Kind      Kind       `json:"kind"`
	Node      string     `json:"node,omitempty"`
	ClusterID cluster.ID `json:"clusterID,omitempty"`
	CreatedAt time.Time  `json:"createdAt"`
	Size      int64      `json:"size"`
}

func nameFor(kind Kind, self wire.NodeStatus, at time.Time) string {
	return string(kind) + "-" + nodeLabel(self.Name) + "-" + self.ClusterID.String() + "-" + at.UTC().Format(timeInName) + ".db"
}

// maxLabel is how much of a file's name may be the node's. A file's name has 255
// bytes at most. The rest of a snapshot's name takes 51, and the temporary name of
// its side file 29 more.
const maxLabel = 175

// nodeLabel is a node's name as it appears in its snapshots' names. One that is too
// long ends in a hash of the whole, after a character that no node's name has, so
// that no two nodes prune each other's snapshots.
func nodeLabel(name string) string {
	if len(name) <= maxLabel {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	ending := "~" + hex.EncodeToString(sum[:8])
	return name[:maxLabel-len(ending)] + ending
}

// takenBy reports whether a snapshot bears a node's name. Earlier releases never
// shortened it.
func (e Entry) takenBy(node string) bool { return e.Node == node || e.Node == nodeLabel(node) }

var (
	ourName = regexp.MustCompile(`^(scheduled|manual)-(.+)-([0-9a-f]{1,16})-(\d{8}T\d{6}\.\d{3}Z)\.db$`)
	anyName = regexp.MustCompile(`^[^.].*\.(db|zip)$`)
	// k3sName ends in the seconds since 1970. It may begin with anything, and only
	// after the two usual beginnings can the node's name be told.
	k3sName      = regexp.MustCompile(`^(?:(?:etcd-snapshot|on-demand)-(.+)|[^.].*)-([12]\d{9})$`)
	packedEnding = regexp.MustCompile(`\.(gz|zst|zstd|zip)$`)
)

// uncompressedName is the name that a snapshot had before it was compressed.
func uncompressedName(name string) string { return packedEnding.ReplaceAllString(name, "") }

// describe reads what a file's name says. It is not ok for one that is no snapshot's.
func describe(name, location string, size int64, modified time.Time) (e Entry, ok bool) {
	e = Entry{Name: name, Location: location, Kind: Other, CreatedAt: modified.UTC(), Size: size}
	if m := ourName.FindStringSubmatch(name); m != nil {
		if at, err := time.Parse(timeInName, m[4]); err == nil && e.ClusterID.UnmarshalText([]byte(m[3])) == nil {
			e.Kind, e.Node, e.CreatedAt = Kind(m[1]), m[2], at
		}
	}
	if m := k3sName.FindStringSubmatch(uncompressedName(name)); m != nil {
		seconds, _ := strconv.ParseInt(m[2], 10, 64)
		e.Node, e.CreatedAt = m[1], time.Unix(seconds, 0).UTC()
		return e, true
	}
	return e, anyName.MatchString(name) || anyName.MatchString(uncompressedName(name))
}

func oldestFirst(entries []Entry) []Entry {
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Name, b.Name)) })
	return entries
}

// own returns the scheduled snapshots that this node took of its cluster.
func own(entries []Entry, self wire.NodeStatus) []Entry {
	return oldestFirst(slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool {
		return e.Kind != Scheduled || !e.takenBy(self.Name) || e.ClusterID != self.ClusterID
	}))
}

// surplus returns what retention does not keep. The one just made is the newest,
// whatever the clock said of the others.
func surplus(entries []Entry, self wire.NodeStatus, newest string, retention int) []Entry {
	older := slices.DeleteFunc(own(entries, self), func(e Entry) bool { return e.Name == newest })
	return older[:max(0, len(older)-retention+1)]
}

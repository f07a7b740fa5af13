package cluster

// ChangeKind is one of the things that the leader can do to the cluster.
type ChangeKind string

// The changes.
const (
	ChangeAdd      ChangeKind = "add"
	ChangePromote  ChangeKind = "promote"
	ChangeAddress  ChangeKind = "update-address"
	ChangeRemove   ChangeKind = "remove"
	ChangeHandOver ChangeKind = "hand-over"
)

// Change is one membership change. It was judged safe by the leader of Term, on the list
// Basis. So the etcd child refuses it if the term or the list has changed since.
type Change struct {
	Kind   ChangeKind `json:"kind"`
	Member Member     `json:"member"`
	Term   uint64     `json:"term"`
	Basis  Members    `json:"basis"`
}

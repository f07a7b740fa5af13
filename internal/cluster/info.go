package cluster

import "time"

// MemberInfo is one member in /db/info. Its first fields decode into
// etcdserverpb.Member. It must never get a key "id", which Go's decoder would
// take for "ID".
type MemberInfo struct {
	ID            uint64   `json:"ID"`
	HexID         ID       `json:"hexID"`
	Name          string   `json:"name"`
	PeerURLs      []string `json:"peerURLs"`
	ClientURLs    []string `json:"clientURLs"`
	IsLearner     bool     `json:"isLearner"`
	SupervisorURL string   `json:"supervisorURL"`
	Reachable     bool     `json:"reachable"`
	// Lag, DBSize, Version and Level are as the member last reported them.
	Lag     *uint64 `json:"lag,omitempty"`
	DBSize  int64   `json:"dbSize,omitempty"`
	Version string  `json:"version,omitempty"`
	Level   Level   `json:"level,omitempty"`
}

// Below returns the names of the members that are known to run a release below the level.
func Below(level Level, members []MemberInfo) (names []string) {
	for _, m := range members {
		if m.Version != "" && m.Level < level {
			names = append(names, m.Name)
		}
	}
	return names
}

// WithoutVersion returns the names of the members that have not told their release.
func WithoutVersion(members []MemberInfo) (names []string) {
	for _, m := range members {
		if m.Version == "" {
			names = append(names, m.Name)
		}
	}
	return names
}

// NodeInfo says which node answered.
type NodeInfo struct {
	Name  string `json:"name"`
	Phase Phase  `json:"phase"`
	HexID ID     `json:"hexID,omitempty"`
}

// Info is the body of a 200 from /db/info.
type Info struct {
	Members          []MemberInfo `json:"members"`
	ClusterID        ID           `json:"clusterID"`
	Leader           string       `json:"leader"`
	FailureTolerance int          `json:"failureTolerance"`
	Node             NodeInfo     `json:"node"`
	Problems         []Problem    `json:"problems"`
}

// LastKnown is a member list that no quorum vouches for.
type LastKnown struct {
	ObservedAt time.Time    `json:"observedAt,omitzero"`
	Members    []MemberInfo `json:"members"`
}

// Failure is the body of every error of the API: a Kubernetes Status with more
// fields, because k3s's client drops any other error body.
type Failure struct {
	Kind       string     `json:"kind"`
	APIVersion string     `json:"apiVersion"`
	Status     string     `json:"status"`
	Code       int        `json:"code"`
	Reason     Reason     `json:"reason"`
	Message    string     `json:"message"`
	Node       *NodeInfo  `json:"node,omitempty"`
	Problems   []Problem  `json:"problems"`
	LastKnown  *LastKnown `json:"lastKnown,omitempty"`
}

// NewFailure makes the body for an HTTP status and the problem behind it.
func NewFailure(code int, p *Problem) *Failure {
	return &Failure{
		Kind: "Status", APIVersion: "v1", Status: "Failure", Code: code,
		Reason: p.Reason, Message: p.Message, Problems: []Problem{*p},
	}
}

func (f *Failure) Error() string { return f.Message }

// Unwrap returns the leading problem.
func (f *Failure) Unwrap() error {
	if len(f.Problems) > 0 {
		return &f.Problems[0]
	}
	return Problemf(f.Reason, "%s", f.Message)
}

package api

import (
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Failure is the body of every error of the API: a Kubernetes Status with more
// fields, because k3s's client drops any other error body.
type Failure struct {
	Kind       string            `json:"kind"`
	APIVersion string            `json:"apiVersion"`
	Status     string            `json:"status"`
	Code       int               `json:"code"`
	Reason     problem.Reason    `json:"reason"`
	Message    string            `json:"message"`
	Node       *NodeInfo         `json:"node,omitempty"`
	Problems   []problem.Problem `json:"problems"`
	LastKnown  *LastKnown        `json:"lastKnown,omitempty"`
}

// NewFailure makes the body for an HTTP status and the problem behind it.
func NewFailure(code int, p *problem.Problem) *Failure {
	return &Failure{
		Kind: "Status", APIVersion: "v1", Status: "Failure", Code: code,
		Reason: p.Reason, Message: p.Message, Problems: []problem.Problem{*p},
	}
}

func (f *Failure) Error() string { return f.Message }

// Unwrap returns the leading problem.
func (f *Failure) Unwrap() error {
	if len(f.Problems) > 0 {
		return &f.Problems[0]
	}
	return problem.New(f.Reason, "%s", f.Message)
}

package api

// ProgressType is what a caller accepts to be told how a long job is going.
const ProgressType = "application/x-ndjson"

// Update is one line of such a reply. The last has a result or a failure.
type Update[T any] struct {
	Progress *Progress `json:"progress,omitempty"`
	Result   *T        `json:"result,omitempty"`
	Failure  *Failure  `json:"failure,omitempty"`
}

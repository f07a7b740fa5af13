package joinflow

import (
	"errors"
	"io/fs"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// MayDerive reports whether a state file that failed to load with this error may be replaced
// by one from [Derive]. That needs evidence that the file is missing or damaged. One that the
// system refuses to read may be sound, and so may one that a later release wrote.
func MayDerive(loadErr error) bool {
	if errors.Is(loadErr, ErrNewerFormat) {
		return false
	}
	_, unread := errors.AsType[*fs.PathError](loadErr)
	return !unread || errors.Is(loadErr, fs.ErrNotExist)
}

// IsNewNode reports whether nothing in the file speaks of a cluster, so that the node has only
// its settings to go by.
func (f StateFile) IsNewNode() bool {
	return f.Phase == cluster.PhaseDiscovering && !f.MustNotFound
}

package joinflow

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/golden"
)

// Every later release must read this file, and an earlier one too while Format is 1.
func TestJSONOfTheStateFile(t *testing.T) {
	golden.JSON[StateFile](t, "state")
}

func TestWordsOfTheStateFile(t *testing.T) {
	golden.Words(t, []Intent{IntentLeave, IntentPurge, IntentRejoin}, "leave leave-purge rejoin")
}

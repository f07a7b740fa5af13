package cluster

import (
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/golden"
)

// The leader stores this under RecordPrefix.
func TestJSONInEtcd(t *testing.T) {
	golden.JSON[MemberRecord](t, "node-record")
}

func TestStoredAndSentWords(t *testing.T) {
	golden.Words(t, Phases(), "starting discovering founding joining learner voter removed")
	golden.Words(t, []EtcdState{EtcdStopped, EtcdLoading, EtcdRunning, EtcdSilent}, "stopped loading running unresponsive")
	golden.Words(t, []Departure{DepartureEvicted, DepartureRemoved}, "evicted removed")
}

package leader

import (
	"testing"
	"time"
)

func TestHistoryNeverExpiresWhatRetentionKeeps(t *testing.T) {
	log := revisionLog{retention: time.Hour}
	start := time.Unix(0, 0)
	for second := range int64(3 * 3600) {
		now := start.Add(time.Duration(second) * time.Second)
		log.note(now, second+1)
		got := log.expired(now)
		most := max(0, second+1-3600)
		if got > most || got < most-36 || len(log.marks) > marksPerRetention+2 {
			t.Fatalf("after %d s, revision %d has expired, with %d marks", second, got, len(log.marks))
		}
	}
	off := revisionLog{}
	off.note(start, 5)
	if off.expired(start.Add(time.Hour)) != 0 {
		t.Error("history expires with compaction off")
	}
}

package snapshot

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// roundWithBucket runs one round on a node whose etcd does not serve, so that no snapshot is taken.
func roundWithBucket(
	t *testing.T, endpoint string, retention int, self wire.NodeStatus, state scheduleState,
) loopMemory {
	scheduler := Scheduler{Settings: new(config.Settings)}
	scheduler.Settings.Snapshots.Schedule = cron.Every(time.Hour)
	scheduler.Settings.Snapshots.S3 = config.S3{Endpoint: endpoint, Region: "here", Bucket: "bucket", Retention: retention}
	state.clusterID = self.ClusterID
	memory := loopMemory{state: state}
	scheduler.runRound(t.Context(), &memory, wire.LocalNode{NodeStatus: self})
	return memory
}

func TestABucketThatForbidsDeletesIsNoFailedCopy(t *testing.T) {
	setAWS(t, "ACCESS_KEY_ID=id", "SECRET_ACCESS_KEY=secret")
	self := wire.NodeStatus{Name: "a", ClusterID: 1}
	older := nameFor(Scheduled, self, time.Now().Add(-time.Hour))
	newest := nameFor(Scheduled, self, time.Now())
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		const object = "<Contents><Key>%s</Key></Contents>"
		_, _ = fmt.Fprintf(w, "<ListBucketResult>"+object+object+"</ListBucketResult>", older, newest)
	}))
	defer store.Close()
	failures := func(retention int) (upload, prune *problem.Problem) {
		state := scheduleState{newest: Entry{Name: newest}, mayPruneBucket: true}
		memory := roundWithBucket(t, store.URL, retention, self, state)
		return memory.retries[uploadNewest].Problem, memory.retries[pruneBucket].Problem
	}

	if upload, prune := failures(1); upload != nil || prune == nil || !strings.Contains(prune.Hint, "s3-retention: 0") {
		t.Errorf("the copy has the problem %v, and the pruning %v", upload, prune)
	}
	if upload, prune := failures(0); upload != nil || prune != nil {
		t.Errorf("after following the hint there is still %v or %v", upload, prune)
	}
}

func TestWhatPruningDeletesInABucket(t *testing.T) {
	setAWS(t, "ACCESS_KEY_ID=id", "SECRET_ACCESS_KEY=secret")
	self := wire.NodeStatus{Name: "a", ClusterID: 1}
	repacked := nameFor(Scheduled, self, time.Now().Add(-2*time.Hour))
	older := nameFor(Scheduled, self, time.Now().Add(-time.Hour))
	newest := nameFor(Scheduled, self, time.Now())

	var mu sync.Mutex
	var deleted []string
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			mu.Lock()
			defer mu.Unlock()
			deleted = append(deleted, path.Base(r.URL.Path))
			w.WriteHeader(http.StatusNoContent)
			return
		}
		_, _ = fmt.Fprint(w, "<ListBucketResult>")
		for _, name := range []string{repacked + ".xz", repacked + KeysSuffix, older, newest} {
			_, _ = fmt.Fprintf(w, "<Contents><Key>%s</Key></Contents>", name)
		}
		_, _ = fmt.Fprint(w, "</ListBucketResult>")
	}))
	defer store.Close()
	deletedAfter := func(state scheduleState) []string {
		roundWithBucket(t, store.URL, 1, self, state)
		mu.Lock()
		defer mu.Unlock()
		return slices.Sorted(slices.Values(deleted))
	}

	if got := deletedAfter(scheduleState{newest: Entry{Name: newest}}); len(got) > 0 {
		t.Errorf("for a snapshot that it only found, it deletes %q", got)
	}
	got := deletedAfter(scheduleState{newest: Entry{Name: newest}, mayPruneBucket: true})
	if want := []string{older, older + KeysSuffix}; !slices.Equal(got, want) {
		t.Errorf("it deletes %q, want %q", got, want)
	}
}

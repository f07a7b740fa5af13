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

	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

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
	step := func(retention int) schedule {
		keeper := Scheduler{Settings: new(config.Settings)}
		keeper.Settings.Snapshots.S3 = config.S3{Endpoint: store.URL, Region: "here", Bucket: "bucket", Retention: retention}
		s := schedule{newest: Entry{Name: newest}, mayPruneS3: true}
		keeper.stepS3(t.Context(), &s, self)
		return s
	}

	pruning := step(1)
	if p := pruning.pruneS3.Problem; pruning.upload.Problem != nil || p == nil || !strings.Contains(p.Hint, "s3-retention: 0") {
		t.Errorf("the copy has the problem %v, and the pruning %v", pruning.upload.Problem, p)
	}
	if advised := step(0); advised.upload.Problem != nil || advised.pruneS3.Problem != nil {
		t.Errorf("after following the hint there is still %v or %v", advised.upload.Problem, advised.pruneS3.Problem)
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
	deletedAfter := func(s schedule) []string {
		keeper := Scheduler{Settings: new(config.Settings)}
		keeper.Settings.Snapshots.S3 = config.S3{Endpoint: store.URL, Region: "here", Bucket: "bucket", Retention: 1}
		keeper.stepS3(t.Context(), &s, self)
		mu.Lock()
		defer mu.Unlock()
		return slices.Sorted(slices.Values(deleted))
	}

	if got := deletedAfter(schedule{newest: Entry{Name: newest}}); len(got) > 0 {
		t.Errorf("for a snapshot that it only found, it deletes %q", got)
	}
	got := deletedAfter(schedule{newest: Entry{Name: newest}, mayPruneS3: true})
	if want := []string{older, older + KeysSuffix}; !slices.Equal(got, want) {
		t.Errorf("it deletes %q, want %q", got, want)
	}
}

package backup

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
)

func TestABucketThatForbidsDeletesIsNoFailedCopy(t *testing.T) {
	setAWS(t, "ACCESS_KEY_ID=id", "SECRET_ACCESS_KEY=secret")
	self := cluster.Card{Name: "a", ClusterID: 1}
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
		keeper := Keeper{Settings: new(config.Settings)}
		keeper.Settings.Snapshots.S3 = config.S3{Endpoint: store.URL, Region: "here", Bucket: "bucket", Retention: retention}
		s := schedule{newest: Entry{Name: newest}}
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

package child

import (
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestSamplesSlowDownOnlyWhileAllIsSteady(t *testing.T) {
	serving := cluster.EtcdStatus{Members: cluster.Members{{ID: 1}}}
	serving.EtcdSummary = cluster.EtcdSummary{State: cluster.EtcdRunning, Leader: 1, Ready: true, Quorum: true}
	grown, leaderless := serving, serving
	grown.Members = cluster.Members{{ID: 1}, {ID: 2}}
	leaderless.Quorum = false
	var pace samplePace
	now := time.Now()
	for i, step := range []struct {
		status cluster.EtcdStatus
		want   time.Duration
	}{
		{serving, sampleGap}, {serving, steadyGap}, {leaderless, sampleGap}, {leaderless, sampleGap},
		{serving, steadyGap}, {grown, sampleGap}, {grown, steadyGap},
	} {
		now = now.Add(2 * steadyAfter)
		if got := pace.gapAfter(step.status, now); got != step.want {
			t.Errorf("step %d: got %s, want %s", i, got, step.want)
		}
	}
}

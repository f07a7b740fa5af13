package child

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestWhatTheParentHears(t *testing.T) {
	steps := map[rune]func(*reporter){
		'l': (*reporter).expectProgress,
		'p': (*reporter).noteProgress,
		'.': (*reporter).beat,
		's': func(r *reporter) {
			r.update(func(status *cluster.EtcdStatus) {
				status.State = cluster.EtcdRunning
				status.Quorum = true
				status.QuorumError = ""
				status.Revision++
			})
		},
	}
	type heard struct {
		reports         int
		quorum, stalled bool
	}
	// In a story, l is the end of loading, s a sample with quorum and new gauges, p progress, and a dot a beat.
	for _, c := range []struct {
		name, story string
		want        heard
	}{
		{"a long load is no stall", ".....", heard{reports: 5}},
		{"the beats of the load do not count", ".....ls.", heard{reports: 7, quorum: true}},
		{"a change goes out at once, but gauges wait", "lsss", heard{reports: 1, quorum: true}},
		{"all is well", "lsp.sp.sp.sp.", heard{reports: 5, quorum: true}},
		{"two missed beats are allowed", "lsp..", heard{reports: 3, quorum: true}},
		{"samples without progress", "ls.s.s.", heard{reports: 4, quorum: true, stalled: true}},
		{"progress without samples", "lsp.p.p.", heard{reports: 4, stalled: true}},
		{"a stall ends", "ls...ps", heard{reports: 5, quorum: true}},
	} {
		var out bytes.Buffer
		r := newReporter(&out)
		for _, step := range c.story {
			steps[step](r)
		}
		var got heard
		for line := range bytes.Lines(out.Bytes()) {
			var report Report
			must(t, json.Unmarshal(line, &report))
			got = heard{reports: got.reports + 1, quorum: report.Status.Quorum, stalled: report.Stalled}
		}
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.name, got, c.want)
		}
	}
}

func TestTheReportOfAnExitHasNoStatus(t *testing.T) {
	var out bytes.Buffer
	newReporter(&out).reportExit(cluster.ExitLocked, errors.New("why"))
	var got Report
	must(t, json.Unmarshal(out.Bytes(), &got))
	if want := (Report{Exit: cluster.ExitLocked, Cause: "why"}); got != want {
		t.Errorf("got %+v", got)
	}
}

package health

import (
	"bytes"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

func TestProblemIsLoggedWhenItAppearsChangesAndClears(t *testing.T) {
	var out bytes.Buffer
	board, now := NewBoard(zerolog.New(&out), 0), time.Unix(0, 0)
	lasts := func(seconds int, problems ...cluster.Problem) {
		for range seconds {
			now = now.Add(time.Second)
			board.Update(problems, now)
		}
	}
	lasts(1, *cluster.Problemf(cluster.EtcdStarting, "passing"))
	lasts(5, *cluster.Problemf(cluster.NoQuorum, "b is down"))
	lasts(1)
	lasts(5, *cluster.Problemf(cluster.NoQuorum, "b is down"))
	changed := []cluster.Problem{*cluster.Problemf(cluster.NoQuorum, "b and c are down")}
	lasts(5, changed...)
	lasts(5)
	const want = `{"level":"error","reason":"NoQuorum","message":"b is down"}
{"level":"error","reason":"NoQuorum","message":"b and c are down"}
{"level":"info","cleared":"NoQuorum","after":"15s","message":"no longer so: b and c are down"}
`
	if out.String() != want || changed[0].Since.Unix() != 2 {
		t.Fatalf("since %d, logged:\n%s", changed[0].Since.Unix(), &out)
	}
}

package snapshot

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
)

func TestAStuckJobIsLeftBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s stuckJobs
		var jobCtx context.Context
		answer, started := make(chan struct{}), 0
		stuck := func(ctx context.Context, _ Report) (int, error) {
			jobCtx = ctx
			started++
			<-answer
			return started, nil
		}
		for range 2 {
			_, err := runWatched(t.Context(), &s, folderTimeout, nil, stuck)
			synctest.Wait()
			if !strings.Contains(fmt.Sprint(err), "made no progress") || started != 1 || jobCtx.Err() == nil {
				t.Fatalf("got %v after %d jobs, whose context has %v", err, started, jobCtx.Err())
			}
		}
		close(answer)
		synctest.Wait()
		if got, err := runWatched(t.Context(), &s, folderTimeout, nil, stuck); got != 2 || err != nil {
			t.Errorf("once the folder answers, got %d and %v", got, err)
		}
	})
}

func TestAStuckJobDoesNotHoldUpAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer := make(chan struct{})
		defer close(answer)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := runWatched(ctx, new(stuckJobs), folderTimeout, nil, func(context.Context, Report) (int, error) {
			<-answer
			return 0, nil
		})
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestASlowJobIsNotStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 8 << 30
		stuck := new(stuckJobs)
		_, err := runWatched(t.Context(), stuck, folderTimeout, nil, func(_ context.Context, report Report) (int, error) {
			for range 100 {
				time.Sleep(folderTimeout - time.Second)
				report(api.Progress{Doing: "saving", Total: size})
			}
			report.announce("checking the database")
			time.Sleep(20 * time.Minute)
			return 0, nil
		})
		if err != nil {
			t.Error(err)
		}
	})
}

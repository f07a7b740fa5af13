package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
)

func TestDeadlockedEtcdIsRestarted(t *testing.T) {
	t.Parallel()
	for _, lock := range []string{testhook.DeadlockRaft, testhook.DeadlockWrites, testhook.DeadlockReads} {
		t.Run(lock, func(t *testing.T) {
			s := newSite(t)
			order := filepath.Join(s.root, "deadlock")
			a := s.founder("--hang-timeout", "3s").startWith(testhook.EnvDeadlock + "=" + order).waitVoter().fill(20)
			id, client := a.record().MemberID, a.etcd()

			s.must(os.Rename(s.write(order+".new", lock), order))
			s.eventually("the deadlock to be noticed", func() error {
				if a.countLog("etcd stopped", "made no progress for 3s") > 0 {
					return nil
				}
				// A deadlock among the writes shows only once there is one to apply.
				_, err := client.Put(s.briefly(), "/key", "value")
				return errors.Join(errors.New("etcd was not killed"), err)
			})
			wantKeys(20, a.waitVoter())
			a.wantSame(id)
		})
	}
}

func TestLackOfQuorumIsNoDeadlock(t *testing.T) {
	s := newSite(t)
	nodes := s.form(2, 20, "--hang-timeout", "2s")
	a := nodes[0]
	nodes[1].Kill()
	// A stall is reported after three seconds, and would be ended two seconds later.
	s.eventually("the lack of quorum to have lasted", func() error {
		_, _ = a.etcd().Put(s.briefly(), "/key", "value")
		if since := a.waitFailure(problem.NoQuorum).Problems[0].Since; since.IsZero() || time.Since(since) < 7*time.Second {
			return errors.New("it is too recent")
		}
		return nil
	})
	if a.countLog("etcd stopped") > 0 {
		t.Fatal("an etcd that only lacked quorum was killed")
	}
}

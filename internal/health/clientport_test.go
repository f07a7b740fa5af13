package health

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

type fakeClientPort struct {
	status  cluster.EtcdStatus
	refusal *problem.Problem
	tries   int
}

func (f *fakeClientPort) Status() cluster.EtcdStatus { return f.status }

func (f *fakeClientPort) NoteClientsRefused(refused bool) { f.status.RefusesClients = refused }

func (f *fakeClientPort) TryClientPort(context.Context, *tlsutil.Keyring) *problem.Problem {
	f.tries++
	return f.refusal
}

func TestWhenTheClientPortIsTried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		etcd := &fakeClientPort{status: cluster.EtcdStatus{Members: cluster.Members{{ID: 1, Learner: true}}}}
		self := wire.LocalNode{NodeStatus: wire.NodeStatus{MemberID: 1}}
		checker := &ClientPortChecker{Etcd: etcd, Self: func() wire.LocalNode { return self }}
		expect := func(when string, check func(context.Context), tried, refuses bool) {
			t.Helper()
			etcd.tries = 0
			check(t.Context())
			if (etcd.tries == 1) != tried || (checker.Problem() != nil) != refuses {
				t.Errorf("%s: %d tries, and the problem is %v", when, etcd.tries, checker.Problem())
			}
		}

		expect("before etcd is ready", checker.CheckForAnswer, false, false)
		etcd.status.Ready = true
		expect("on a learner", checker.CheckForAnswer, false, false)
		etcd.status.Members[0].Learner = false
		expect("on a new voter", checker.CheckIfDue, true, false)
		expect("asked at once", checker.CheckForAnswer, false, false)

		time.Sleep(time.Second)
		etcd.refusal = problem.New(problem.ClientsRefused, "no descriptor is left")
		expect("a second later, unasked", checker.CheckIfDue, false, false)
		expect("asked by a caller that hangs up", func(ctx context.Context) {
			ctx, cancel := context.WithCancel(ctx)
			cancel()
			checker.CheckForAnswer(ctx)
		}, true, false)
		expect("asked", checker.CheckForAnswer, true, true)

		time.Sleep(time.Second)
		etcd.refusal = nil
		expect("a second after a refusal, unasked", checker.CheckIfDue, true, false)
	})
}

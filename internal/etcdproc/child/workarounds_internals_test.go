package child

import (
	"reflect"
	"slices"
	"testing"

	"go.etcd.io/etcd/pkg/v3/wait"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
	"go.etcd.io/raft/v3"
)

func TestEtcdExportsNoneOfTheInternals(t *testing.T) {
	wanted := []reflect.Type{
		reflect.TypeFor[raft.Node](), reflect.TypeFor[rafthttp.Transporter](), reflect.TypeFor[wait.Wait](),
	}
	for method := range reflect.TypeFor[*etcdserver.EtcdServer]().Methods() {
		for result := range method.Type.Outs() {
			if slices.ContainsFunc(wanted, result.Implements) {
				t.Errorf("EtcdServer.%s returns a %s, so reach need not look for it", method.Name, result)
			}
		}
	}
}

func TestAMovedFieldIsAnError(t *testing.T) {
	root := reflect.ValueOf(&struct{ count int }{7}).Elem()
	var count int
	var text string
	if err := copyField(&count, root, "count"); err != nil || count != 7 {
		t.Errorf("got %d, %v", count, err)
	}
	if copyField(&count, root, "other") == nil || copyField(&text, root, "count") == nil {
		t.Error("a field with another name or type was accepted")
	}
}

func TestOnlyTheLastTickShowsThatTheRaftLoopStandsStill(t *testing.T) {
	s := startSoleVoter(t)
	first := s.lastTick()
	eventually(t, "raft ticks", func() bool { return s.lastTick().After(first) })

	published, err := publishedRaftStatus()
	must(t, err)
	s.tickLock.Lock() // The loop stops at its next tick.
	defer s.tickLock.Unlock()
	eventually(t, "writes hang", func() bool { return s.put(within(t, aMoment)) != nil })
	if status := published(); status.ID != uint64(s.id()) || status.RaftState != raft.StateLeader {
		t.Errorf("raft's status is %v; if that shows the stall, lastTick is not needed", status)
	}
}

package child

import (
	"fmt"
	"strings"
	"testing"

	"go.etcd.io/etcd/server/v3/embed"
)

func TestEtcdsOwnJoinNeedsTheExactMemberList(t *testing.T) {
	leader := startSoleVoter(t)
	joiner := leader.admit()
	list := fmt.Sprintf("%s=%s,%s", leader.spec.Name, leader.spec.PeerURL, joiner.cfg.InitialCluster)
	leader.admit() // Another node is admitted meanwhile, and never starts.

	withoutWAL := joiner.spec
	withoutWAL.Dir = newSpec(t, false).Dir
	withoutWAL.PeerListen = unusedAddress()
	withoutWAL.ClientListen = []string{unusedAddress()}
	plain := newServer(t, withoutWAL, func(s *testServer) { s.cfg.InitialCluster = list })
	etcd, err := embed.StartEtcd(plain.cfg)
	if err == nil {
		plain.adopt(etcd)
		t.Fatal("etcd joins with a list that is out of date, so Prepare has lost one of its reasons")
	}
	if !strings.Contains(err.Error(), "member count is unequal") {
		t.Fatal(err)
	}

	joiner.start()
	eventually(t, "the joiner with the empty WAL is ready", joiner.isReady)
	if got, want := joiner.server.Cluster().ID(), leader.server.Cluster().ID(); got != want {
		t.Errorf("it is in cluster %s, want %s", got, want)
	}
}

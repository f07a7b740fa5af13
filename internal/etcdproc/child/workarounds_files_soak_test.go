//go:build soak

package child

import (
	"os"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/embed"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

// This takes ten seconds, after which etcd first mentions that it waits.
func TestSoakEtcdWaitsForALockedDatabase(t *testing.T) {
	spec := newSpec(t, true)
	must(t, os.MkdirAll(etcddir.ToSnapDir(spec.Dir.Etcd()), 0o700))
	holder, err := bbolt.Open(etcddir.ToBackendFileName(spec.Dir.Etcd()), 0o600, nil)
	must(t, err)
	defer holder.Close()

	core, logged := observer.New(zap.InfoLevel)
	s := newServer(t, spec, func(s *testServer) { s.cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(core)) })
	var etcd *embed.Etcd
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		etcd, err = embed.StartEtcd(s.cfg)
	}()
	eventually(t, "etcd mentions the lock or gives up", func() bool {
		return isClosed(ended) || logged.FilterMessageSnippet("flocked by another process").Len() > 0
	})
	select {
	case <-ended:
		t.Fatalf("etcd gives up with %v, so startUnlessLocked is not needed", err)
	case <-time.After(aMoment):
	}
	must(t, holder.Close())
	<-ended
	must(t, err)
	s.adopt(etcd)
}

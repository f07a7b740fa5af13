package child

import (
	"os"
	"strings"
	"testing"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

func TestOnlyAFounderStartsWithoutAWAL(t *testing.T) {
	for _, c := range []struct {
		found, hasWAL bool
		want          string // etcd's cluster state, or empty for a refusal.
	}{
		{found: true, hasWAL: false, want: embed.ClusterStateFlagNew},
		{found: false, hasWAL: true, want: embed.ClusterStateFlagExisting},
		{found: true, hasWAL: true},
		{found: false, hasWAL: false},
	} {
		spec := newSpec(t, c.found)
		if c.hasWAL {
			must(t, PrepareWAL(spec.Dir, 1, 2))
		}
		got := ""
		cfg, err := etcdConfig(spec, zap.NewNop())
		if err == nil {
			got = cfg.ClusterState
		}
		if got != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestTheSettingsThatSafetyRestsOn(t *testing.T) {
	spec := newSpec(t, true)
	spec.Args = []string{"snapshot-count=5"}
	cfg, err := etcdConfig(spec, zap.NewNop())
	must(t, err)
	again, err := etcdConfig(spec, zap.NewNop())
	must(t, err)
	for claim, holds := range map[string]bool{
		"each founding makes another cluster": cfg.InitialClusterToken != again.InitialClusterToken,
		"clients need a certificate":          cfg.ClientTLSInfo.ClientCertAuth && cfg.ListenClientUrls[0].Scheme == "https",
		"peers need a certificate":            cfg.PeerTLSInfo.ClientCertAuth && cfg.ListenPeerUrls[0].Scheme == "https",
		"pre-vote is on":                      cfg.PreVote,
		"writes are synced":                   !cfg.UnsafeNoFsync,
		"etcd's own check of changes is off":  !cfg.StrictReconfigCheck,
		"the limit on learners is ours":       cfg.MaxLearners == cluster.MaxLearners,
		"etcd-arg is applied":                 cfg.SnapshotCount == 5,
	} {
		if !holds {
			t.Errorf("it is not true that %s", claim)
		}
	}
}

func TestWhatEtcdCannotStartWithIsRefused(t *testing.T) {
	withArg := func(arg string) func(*Spec) { return func(spec *Spec) { spec.Args = []string{arg} } }
	for want, spoil := range map[string]func(*Spec){
		"cannot be overridden": withArg("--force-new-cluster=true"),
		"has no flag":          withArg("no-such-flag=1"),
		"name=value":           withArg("snapshot-count"),
		"https URLs only":      withArg(HTTPFlag + "=http://127.0.0.1:1"),
		"election-timeout":     withArg("election-timeout=1"),
		"no such file":         func(spec *Spec) { must(t, os.Remove(tlsutil.PeerFiles(spec.Dir).Key)) },
	} {
		spec := newSpec(t, true)
		spoil(&spec)
		if _, err := etcdConfig(spec, zap.NewNop()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

package health

import (
	"strings"
	"testing"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func TestSettingsAgainstTheCluster(t *testing.T) {
	refused := &wire.Fault{Kind: wire.NoAnswer, Message: "connection refused"}
	b := func(settings cluster.CommonSettings) wire.ProbeResult {
		s := wire.ProbeResult{URL: "https://b:1"}
		s.Node = wire.NodeStatus{Instance: "b", Phase: cluster.PhaseVoter, ClusterID: 7, MemberID: 2, Settings: settings}
		s.Node.Etcd = cluster.EtcdSummary{State: cluster.EtcdRunning, Ready: true, Quorum: true}
		return s
	}
	old, other := b(cluster.CommonSettings{}), "https://other:1"
	alias := old
	alias.URL = other
	for name, c := range map[string]struct {
		probes []wire.ProbeResult
		want   string
	}{
		"the same values":             {probes: []wire.ProbeResult{b(cluster.CommonSettings{MaxTxnOps: "128"})}},
		"a release that does not say": {probes: []wire.ProbeResult{old}},
		"another value":               {[]wire.ProbeResult{b(cluster.CommonSettings{MaxTxnOps: "64"})}, "128 on a; 64 on b"},
		"nobody at a listed URL":      {[]wire.ProbeResult{old, {URL: other, Fault: refused}}, "no member is at " + other},
		"a member under another name": {probes: []wire.ProbeResult{old, alias}},
		"which may be the dead one": {
			probes: []wire.ProbeResult{{URL: old.URL, Fault: refused}, {URL: other, Fault: refused}},
		},
		"a node that is about to join": {
			probes: []wire.ProbeResult{old, {URL: other, Fault: &wire.Fault{Kind: wire.NotJoined, Message: "not joined"}}},
		},
	} {
		f := serving("a", "b")
		f.Self.Settings.MaxTxnOps = "128"
		f.Expected.InitialServers = []string{"https://a:1", other}
		f.Peers.Probes = c.probes
		got := ""
		for _, p := range Problems(f) {
			if p.Reason == problem.SettingsDiffer {
				got += p.Message
			}
		}
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestTheQuotaHintNeverLowersAQuota(t *testing.T) {
	f := serving("a", "b")
	f.Etcd.Alarms = []cluster.Alarm{{Kind: cluster.AlarmNoSpace}}
	for size, want := range map[int64]string{
		20: "on b with `etcd-arg: quota-backend-bytes=100`",
		95: "quota-backend-bytes=200`",
	} {
		p := quotaProblem(f, map[cluster.ID]cluster.EtcdGauges{1: {DBSize: size, Quota: 100}, 2: {DBSize: size, Quota: 8}})
		if !strings.Contains(p.Hint, want) {
			t.Errorf("at %d bytes: %s", size, p.Hint)
		}
	}
}

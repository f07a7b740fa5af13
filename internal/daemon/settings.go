package daemon

import (
	"strconv"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/config"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdproc/child"
	"github.com/etcdsupervisor/etcd-supervisor/internal/health"
)

// commonSettings writes each value as it would be typed, so that a message's value
// can be copied into the settings.
func commonSettings(s *config.Settings, etcd child.SharedSettings) cluster.CommonSettings {
	quota := strconv.FormatInt(etcd.QuotaBackendBytes, 10)
	if etcd.QuotaBackendBytes == 0 {
		quota = "-1"
	}
	return cluster.CommonSettings{
		Quota:               quota,
		HeartbeatInterval:   strconv.FormatInt(etcd.HeartbeatInterval.Milliseconds(), 10),
		ElectionTimeout:     strconv.FormatInt(etcd.ElectionTimeout.Milliseconds(), 10),
		MaxRequestBytes:     strconv.FormatUint(etcd.MaxRequestBytes, 10),
		MaxTxnOps:           strconv.FormatUint(etcd.MaxTxnOps, 10),
		AuthToken:           strings.TrimSpace(etcd.AuthToken + " " + etcd.JWTSignMethod),
		CompactionRetention: s.CompactionRetention.String(),
		EvictLearnerAfter:   s.EvictLearnerAfter.String(),
		EvictVoterAfter:     s.EvictVoterAfter.String(),
	}
}

// expectations are the settings that speak of the cluster, and can be out of date.
func (n *node) expectations() health.Expectations {
	s := n.settings
	e := health.Expectations{Voters: s.ExpectedVoters, Servers: s.Servers, InitialServers: s.InitialServers}
	if s.TokenFault != nil {
		e.TokenFault = s.TokenFault.Error()
	} else if s.Token.IsSet() && !n.keys.Token().Accepts(s.Token) {
		e.TokenFault = "it is another token, or pins another CA"
	}
	return e
}

package tlsutil

import (
	"fmt"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// FitTo gives an application's certificate a form that is safe on every member, some of
// which may run an older release. The remark, if there is one, tells the operator what
// that form cannot do.
func (l Leaf) FitTo(members []api.MemberInfo) (fitted Leaf, remark string, err error) {
	onOlderRelease := strings.Join(api.Below(cluster.LevelPlainCertificates, members), ", ")
	onUnknownRelease := strings.Join(api.WithoutVersion(members), ", ")
	previous := readCert(l.CertFile)
	previousHadCriticalMark := previous != nil && HasCriticalMark(previous)
	previousHadNoCommonName := previous != nil && previous.Subject.CommonName == ""

	switch {
	case l.NoCommonName && onOlderRelease != "":
		return l, "", problem.New(problem.VersionSkew,
			"an older release runs on %s, where a certificate without a common name could act as the node's own",
			onOlderRelease).
			Hintf("upgrade and restart every member first")

	case l.Role == RoleMonitor && onOlderRelease != "":
		l.CriticalMark = true
		remark = fmt.Sprintf("An older release runs on %s, so the certificate has an extension that some TLS "+
			"libraries, such as rustls, do not load; run this again when all members are upgraded", onOlderRelease)

	case l.Role == RoleMonitor && onUnknownRelease != "" && previousHadCriticalMark:
		l.CriticalMark = true
		remark = fmt.Sprintf("The release on %s is not known, so the certificate keeps the extension that older "+
			"releases need; run this again when all members answer", onUnknownRelease)

	case !l.NoCommonName && previousHadNoCommonName:
		remark = "The previous certificate had no common name, and the new one has. With etcd's auth on, the JSON " +
			"gateway refuses the new one: for a client such as Patroni, run this again with --no-common-name"
	}
	return l, remark, nil
}

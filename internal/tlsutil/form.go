package tlsutil

import (
	"fmt"
	"os"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// FitTo gives an application's certificate a form that is safe on every member.
// The remark, if there is one, tells the operator what that costs.
func (l Leaf) FitTo(members []api.MemberInfo) (fitted Leaf, remark string, err error) {
	older := strings.Join(api.Below(cluster.LevelPlainCertificates, members), ", ")
	unheard := strings.Join(api.WithoutVersion(members), ", ")
	// A file that is missing or no certificate has no form to keep.
	text, _ := os.ReadFile(l.CertFile)
	previous, _ := parseCert(text)

	switch {
	case l.NoCommonName && older != "":
		return l, "", problem.New(problem.VersionSkew,
			"an older release runs on %s, where a certificate without a common name could act as the node's own", older).
			Hintf("upgrade and restart every member first")
	case l.Role == RoleMonitor && older != "":
		l.CriticalMark = true
		remark = fmt.Sprintf("An older release runs on %s, so it has an extension that some TLS libraries, "+
			"such as rustls, do not load; run this again when all members are upgraded", older)
	case l.Role == RoleMonitor && unheard != "" && previous != nil && HasCriticalMark(previous):
		l.CriticalMark = true
		remark = fmt.Sprintf("The release on %s is not known, so it keeps the extension that older releases need; "+
			"run this again when all members answer", unheard)
	case !l.NoCommonName && previous != nil && previous.Subject.CommonName == "":
		remark = "The one that it replaces had no common name. With etcd's auth on, the JSON gateway refuses this one: " +
			"for a client such as Patroni, run this again with --no-common-name"
	}
	return l, remark, nil
}

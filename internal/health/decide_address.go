package health

import (
	"net/netip"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Misdirected reports that a URL meant for this node leads to another address of
// its machine than the one at which it listens.
func Misdirected(url string, leadsTo netip.Addr, listen string) *problem.Problem {
	p := problem.New(problem.PeerUnreachable, "%s leads to %s on this machine, but this node listens on %s", url, leadsTo, listen).
		AsWarning()
	if leadsTo.IsLoopback() {
		return p.Hintf("/etc/hosts gives that name a loopback address. Put the machine's real address there, " +
			"and the node carries on; or set `bind-address: 0.0.0.0` and restart")
	}
	return p.Hintf("set `bind-address: 0.0.0.0` to listen on all of the machine's addresses, and restart")
}

// withMisdirection puts a misdirected URL among the problems. It leads if the node
// waits for a call to succeed, which is then only its symptom.
func withMisdirection(problems []problem.Problem, f Facts) []problem.Problem {
	if f.Misdirected == nil {
		return problems
	}
	if !f.Serving() {
		switch symptom := problems[0]; symptom.Reason {
		case problem.WaitingForServers, problem.ServerUnreachable, problem.PeerUnreachable:
			cause := f.Misdirected.Because(symptom.Message)
			cause.Reason, cause.Severity = symptom.Reason, symptom.Severity
			problems[0] = *cause
			return problems
		}
	}
	return append(problems, *f.Misdirected)
}

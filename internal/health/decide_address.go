package health

import (
	"net/netip"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Misdirected reports a URL that is meant for this node, and leads to an address of its machine on
// which the node does not listen.
func Misdirected(url string, leadsTo netip.Addr, listen string) *problem.Problem {
	found := problem.New(problem.PeerUnreachable,
		"%s leads to %s on this machine, but this node listens on %s", url, leadsTo, listen).
		AsWarning()
	if leadsTo.IsLoopback() {
		return found.Hintf("/etc/hosts gives that name a loopback address. Put the machine's real address there, " +
			"and the node continues by itself. Or set `bind-address: 0.0.0.0` and restart the node")
	}
	return found.Hintf("set `bind-address: 0.0.0.0` to listen on all of the machine's addresses, and restart the node")
}

// withMisdirectedURL adds the misdirected URL to the problems, if there is one.
//
// If the node does not serve because a call fails, that failure is only a symptom of the URL. The
// URL then takes its place at the head of the list. It keeps the symptom's reason and severity, on
// which scripts may wait, and shows the symptom's message as its cause.
func withMisdirectedURL(problems []problem.Problem, f Facts) []problem.Problem {
	if f.Misdirected == nil {
		return problems
	}
	if f.Serving() || !describesAFailedCall(problems[0]) {
		return append(problems, *f.Misdirected)
	}
	symptom := problems[0]
	explained := f.Misdirected.Because(symptom.Message)
	explained.Reason = symptom.Reason
	explained.Severity = symptom.Severity
	problems[0] = *explained
	return problems
}

// describesAFailedCall may read the reason, since it only chooses which problem is displayed first.
func describesAFailedCall(p problem.Problem) bool {
	switch p.Reason {
	case problem.WaitingForServers, problem.ServerUnreachable, problem.PeerUnreachable:
		return true
	default:
		return false
	}
}

package joinflow

import (
	"slices"
	"strings"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// lookAgainAfter is the longest that a founder waits before it looks whether a
// caller has finished. Most take a moment, so the first looks come sooner.
const lookAgainAfter = 250 * time.Millisecond

// founds reports whether the settings allow founding at all.
func (s Settings) founds() bool {
	return len(s.Servers) == 0 && s.LostCluster == 0 && (s.ClusterInit || len(s.InitialServers) > 0)
}

// MayFound reports whether nothing that this node knows speaks of a cluster.
func MayFound(r StateFile, o Observation) bool {
	return r.Phase == cluster.PhaseDiscovering && !r.MustNotFound && o.Has <= BareToken && o.Settings.founds() &&
		len(o.Peers.Claims) == 0 && !o.Data.Present
}

// Agreement is an unbroken run of greetings in which all initial servers said that
// they know of no cluster.
//
// founding-wait counts from its beginning, and not from this node's start. A node
// that started later, or whose network has only just come up, has not had the time
// to hear from a cluster that lists it.
type Agreement struct {
	// Instances are the processes that agree. One that restarts has forgotten who
	// called it, so the run begins anew.
	Instances []cluster.Instance
	// Since is when the first answers had all arrived.
	Since time.Time
	// Lasted is from then until the latest questions were sent.
	Lasted time.Duration
}

// after returns the agreement as it stands after greetings that were sent at asked.
func (a Agreement) after(o Observation, asked time.Time) Agreement {
	if !chosen(o) {
		return Agreement{}
	}
	var instances []cluster.Instance
	for _, g := range o.Handshakes {
		if slices.Contains(o.Settings.InitialServers, g.URL) {
			instances = append(instances, g.Node.Instance)
		}
	}
	if !slices.Equal(instances, a.Instances) {
		return Agreement{Instances: instances, Since: o.Now}
	}
	a.Lasted = asked.Sub(a.Since)
	return a
}

// keepListening returns the step of a would-be founder that has listened for so
// long, unless that is enough. The members of a cluster call a missing member's
// address every 250 ms, but over a slow link a call takes several round trips to
// say who it is from. So a caller that arrived within founding-wait is waited for,
// here and on the other initial servers. Later ones are not: a steady stream of
// health checks must not hold the founding for ever.
func keepListening(o Observation, listened time.Duration) (_ Decision, waiting bool) {
	overtime := listened - o.Settings.FoundingWait
	if overtime < 0 {
		return idleFor(-overtime, problem.New(problem.WaitingForServers,
			"this node listens for an existing cluster for %s (founding-wait), and then founds one", o.Settings.FoundingWait)), true
	}
	unidentified := o.Peers.Unidentified
	for _, g := range o.Handshakes {
		unidentified = max(unidentified, g.Unidentified)
	}
	if unidentified > overtime {
		return idleFor(min(unidentified, lookAgainAfter), problem.New(problem.WaitingForServers,
			"a caller has not said yet who it is, and may be a member of an existing cluster; the founding waits for it").
			Hintf("this takes a few seconds at most")), true
	}
	return Decision{}, false
}

// chosen reports whether all initial servers have just agreed that no cluster
// exists, and this node has the lowest URL. Only one node can see that.
func chosen(o Observation) bool {
	if len(dissent(o)) > 0 {
		return false
	}
	return slices.ContainsFunc(o.Handshakes, func(g wire.HandshakeResult) bool { return g.Self && g.URL == o.Settings.InitialServers[0] })
}

// dissent says, for each initial server that stands in the way of founding, how.
func dissent(o Observation) (reasons []string) {
	seen := map[cluster.NodeID]string{}
	for _, url := range o.Settings.InitialServers {
		i := slices.IndexFunc(o.Handshakes, func(g wire.HandshakeResult) bool { return g.URL == url })
		if i < 0 {
			reasons = append(reasons, url+": not asked yet")
			continue
		}
		g := o.Handshakes[i]
		if g.Self {
			g.Node, g.MayFound, g.InitialServers = o.Self, true, o.Settings.InitialServers
		}
		switch {
		case g.Fault != nil:
			reasons = append(reasons, url+": "+g.Fault.Message)
		case seen[g.Node.NodeID] != "":
			reasons = append(reasons, url+": the same node as "+seen[g.Node.NodeID])
		case !slices.Equal(g.InitialServers, o.Settings.InitialServers):
			reasons = append(reasons, url+": its initial-servers differ ("+strings.Join(g.InitialServers, ", ")+")")
		case g.Node.Phase == cluster.PhaseFounding:
			reasons = append(reasons, url+": founding")
		case !g.MayFound:
			reasons = append(reasons, url+": knows of a cluster, or is told only to join one")
		}
		seen[g.Node.NodeID] = url
	}
	return reasons
}

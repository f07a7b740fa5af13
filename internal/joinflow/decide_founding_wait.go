package joinflow

import (
	"slices"
	"strings"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// This file has the two things that a node waits for before it founds a cluster: that all
// initial servers agree, and that no existing cluster calls. Both keep a wiped node from
// founding a second cluster beside its own.

// lookAgainAfter is the longest that a founder waits before it looks whether a caller has
// said who it is. Most take only a moment, so the first looks come sooner.
const lookAgainAfter = 250 * time.Millisecond

// Agreement is an unbroken run of handshakes in which all initial servers said that they
// know of no cluster.
//
// founding-wait counts from its beginning, and not from this node's start. A node that
// started later, or whose network has only just come up, has not had the time to hear
// from a cluster that lists it.
type Agreement struct {
	// Instances are the processes that agree. One that restarts has forgotten who called
	// it, so the run begins again.
	Instances []cluster.Instance
	// Since is when the first answers had all arrived.
	Since time.Time
	// Lasted is the time from then until the latest handshakes began.
	Lasted time.Duration
}

// after returns the agreement as it stands after handshakes that began at asked.
func (a Agreement) after(o Observation, asked time.Time) Agreement {
	if !chosenToFound(o) {
		return Agreement{}
	}
	var instances []cluster.Instance
	for _, handshake := range o.Handshakes {
		if slices.Contains(o.Settings.InitialServers, handshake.URL) {
			instances = append(instances, handshake.Node.Instance)
		}
	}
	if !slices.Equal(instances, a.Instances) {
		return Agreement{Instances: instances, Since: o.Now}
	}
	a.Lasted = asked.Sub(a.Since)
	return a
}

// keepListening returns the step of a would-be founder that has not listened long enough.
//
// The members of a cluster call a missing member's address every 250 ms, but over a slow
// link a call takes several round trips to say who it is from. So a caller that arrived
// within founding-wait is waited for, here and on the other initial servers. Later callers
// are not: a steady stream of health checks must not hold up the founding for ever.
func keepListening(o Observation, listened time.Duration) (_ Decision, waiting bool) {
	overtime := listened - o.Settings.FoundingWait
	if overtime < 0 {
		why := problem.New(problem.WaitingForServers,
			"this node listens for an existing cluster for %s (founding-wait), and then founds one", o.Settings.FoundingWait)
		return idleFor(-overtime, why), true
	}

	oldestCaller := o.Peers.Unidentified
	for _, handshake := range o.Handshakes {
		oldestCaller = max(oldestCaller, handshake.Unidentified)
	}
	if oldestCaller > overtime {
		why := problem.New(problem.WaitingForServers,
			"a caller has not said yet who it is, and may be a member of an existing cluster; "+
				"this node waits for it before it founds one").
			Hintf("this takes a few seconds at most")
		return idleFor(min(oldestCaller, lookAgainAfter), why), true
	}
	return Decision{}, false
}

// chosenToFound reports whether all initial servers have just agreed that no cluster
// exists, and this node is the one with the lowest URL. Only one node can see that.
func chosenToFound(o Observation) bool {
	if len(objections(o)) > 0 {
		return false
	}
	return slices.ContainsFunc(o.Handshakes, func(handshake wire.HandshakeResult) bool {
		return handshake.Self && handshake.URL == o.Settings.InitialServers[0]
	})
}

// objections says, for each initial server that stands in the way of founding, how it does.
func objections(o Observation) []string {
	var found []string
	urlOf := map[cluster.NodeID]string{}
	for _, url := range o.Settings.InitialServers {
		server, asked := handshakeWith(o, url)
		if !asked {
			found = append(found, url+": not asked yet")
			continue
		}
		switch {
		case server.Fault != nil:
			found = append(found, url+": "+server.Fault.Message)
		case urlOf[server.Node.NodeID] != "":
			found = append(found, url+": the same node as "+urlOf[server.Node.NodeID])
		case !slices.Equal(server.InitialServers, o.Settings.InitialServers):
			found = append(found, url+": its initial-servers differ ("+strings.Join(server.InitialServers, ", ")+")")
		case server.Node.Phase == cluster.PhaseFounding:
			found = append(found, url+": founding")
		case !server.MayFound:
			found = append(found, url+": knows of a cluster, or is told only to join one")
		}
		urlOf[server.Node.NodeID] = url
	}
	return found
}

// handshakeWith returns the result for one URL. A node that reaches itself gets no reply,
// so its own answer is filled in.
func handshakeWith(o Observation, url string) (_ wire.HandshakeResult, asked bool) {
	for _, handshake := range o.Handshakes {
		if handshake.URL != url {
			continue
		}
		if handshake.Self {
			handshake.Node = o.Self
			handshake.MayFound = true
			handshake.InitialServers = o.Settings.InitialServers
		}
		return handshake, true
	}
	return wire.HandshakeResult{}, false
}

package joinflow

import (
	"slices"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// discovering finds the cluster to join, or makes sure that there is none.
func discovering(r StateFile, o Observation) Decision {
	if o.Data.Present {
		return idle(strayData())
	}
	if !MayFound(r, o) {
		return seekTrust(r, o)
	}
	listened := o.Uptime
	if len(o.Settings.InitialServers) > 0 {
		if !chosen(o) {
			return seekTrust(r, o)
		}
		listened = o.Agreement.Lasted
	}
	if d, waiting := keepListening(o, listened); waiting {
		return d
	}
	if o.Ports != nil {
		return retry(o.Ports)
	}
	r.Phase = cluster.PhaseFounding
	return save(r, "")
}

// seekTrust proves the token to every node that this one knows of, until one
// hands over its cluster's CAs.
func seekTrust(r StateFile, o Observation) Decision {
	urls := leads(r, o)
	if o.Has == NoToken || len(urls) == 0 {
		return idle(nowhereToAsk(r, o))
	}
	if o.Did != ActHandshake {
		return Decision{Act: ActHandshake, URLs: urls}
	}
	for _, g := range o.Handshakes {
		if len(g.Trust) == 0 || fault(r, g) != nil {
			continue
		}
		d := Decision{Act: ActStoreTrust, Trust: g.Trust}
		if r.Phase == cluster.PhaseDiscovering {
			r.Phase, r.MustNotFound, r.ClusterID, r.MemberID = cluster.PhaseJoining, true, g.Node.ClusterID, o.Spare
			r.Members, r.ObservedAt, r.History = g.Members, o.Now, g.History
			d.Save, d.Event = &r, "found the cluster through "+g.URL
		}
		return d
	}
	p := whyNoTrust(r, o)
	if p.Reason == problem.TokenRejected || p.Reason == problem.TooManyRequests || p.Reason == problem.ClusterExists {
		return idle(p) // Quick retries would use up this address's allowance of failures.
	}
	return retry(p)
}

// leads are the URLs at which a member may be found.
func leads(r StateFile, o Observation) []string {
	self := wire.LocalNode{NodeStatus: o.Self, Contacts: r.Contacts, Members: r.Members}
	return wire.MemberURLs(slices.Concat(o.Settings.Servers, o.Settings.InitialServers), self, o.Peers)
}

// fault is what is wrong with one greeting, if anything.
func fault(r StateFile, g wire.HandshakeResult) *problem.Problem {
	switch {
	case g.Fault != nil || g.Self:
		return g.Fault.Problem()
	case r.ClusterID != 0 && g.Node.ClusterID != 0 && g.Node.ClusterID != r.ClusterID && !g.History.Replaces(r.ClusterID):
		return problem.New(problem.ClusterMismatch, "%s belongs to cluster %s, and this node to cluster %s", g.URL, g.Node.ClusterID, r.ClusterID).
			Hintf("correct the server setting, or run `supervisor rejoin --force` to give up this node's data and join that cluster")
	}
	return problem.OfClockSkew(g.URL, "this node", g.Skew)
}

func nowhereToAsk(r StateFile, o Observation) *problem.Problem {
	switch {
	case r.Phase.IsMember():
		return lostTrust()
	case len(o.Peers.Claims) > 0:
		return claimed(o)
	case dataVanished(r, o):
		return vanished(o)
	case o.Has == NoToken:
		return problem.New(problem.ClusterExists, "this node has belonged to a cluster, so it will not found one, and it has no token to join with").
			Hintf("set token and server, and restart")
	}
	return problem.New(problem.ClusterExists, "this node's token or data directory belongs to an existing cluster, so it will not found one; it waits for a member to call").
		Hintf("set server to a member's URL and restart; a new cluster needs a bare token and an empty data directory. %s", problem.RestoreAdvice)
}

// dataVanished reports whether an empty directory has taken the place of the one
// that this process ran on.
func dataVanished(r StateFile, o Observation) bool {
	return o.Settings.LostCluster != 0 && !r.MustNotFound
}

func vanished(o Observation) *problem.Problem {
	return problem.New(problem.DataDirUnavailable,
		"the data directory became empty while this node was in cluster %s, and no member of that cluster answers", o.Settings.LostCluster).
		Hintf("put the data back, or start a member; the node then carries on by itself. " +
			"If the data is lost, run `supervisor snapshot restore`. To start with no data, restart the service")
}

func claimed(o Observation) *problem.Problem {
	claim := o.Peers.Claims[0]
	return problem.New(problem.ClusterExists, "cluster %s lists this node's address (%s called), so it will not found another, and it lacks that cluster's token", claim.ClusterID, claim.From).
		Hintf("set token to the output of `supervisor token show` on a member, and restart")
}

// whyNoTrust picks the most telling of the greetings' results.
func whyNoTrust(r StateFile, o Observation) *problem.Problem {
	var silent, causes []string
	var waiting *problem.Problem
	for _, g := range o.Handshakes {
		p := fault(r, g)
		switch {
		case g.Self:
		case p == nil && g.Node.Phase == cluster.PhaseFounding:
			waiting = problem.New(problem.EtcdStarting, "%s is founding the cluster, and its etcd is not ready yet", g.URL)
		case p == nil || p.Reason == problem.WaitingForServers:
			if waiting == nil {
				waiting = problem.New(problem.WaitingForServers, "%s answers, but is not a member of a cluster", g.URL)
			}
		case p.Reason == problem.ServerUnreachable:
			silent, causes = append(silent, g.URL+": "+p.Message), append(causes, p.Cause)
		case len(o.Peers.Claims) > 0 && len(o.Settings.Servers) == 0 && (p.Reason == problem.TokenRejected || p.Reason == problem.CAMismatch):
			return claimed(o).Because(p.Message)
		default:
			return p
		}
	}
	cause := strings.Join(causes, "; ")
	switch {
	case r.Phase.IsMember():
		return lostTrust().Because(cause).Hintf("start another member; this node then fetches them")
	case dataVanished(r, o):
		return vanished(o).Because(cause)
	case MayFound(r, o) && len(dissent(o)) > 0:
		return problem.New(problem.WaitingForServers, "a cluster is founded once all initial servers agree; %s", strings.Join(dissent(o), "; ")).
			Because(cause).Hintf("%s", foundingHint(o))
	case MayFound(r, o) && len(o.Settings.InitialServers) > 0:
		return problem.New(problem.WaitingForServers,
			"all initial servers agree that there is no cluster; %s founds one after its founding-wait", o.Settings.InitialServers[0]).
			Hintf("`supervisor status` on that node says what it waits for")
	case nobodyHasACluster(o):
		return problem.New(problem.WaitingForServers, "%s; no node that this one knows of is a member, or about to found a cluster", waiting.Message).
			Hintf("point server at a member, if one is left. %s", problem.RestoreAdvice)
	case waiting != nil:
		return waiting.Hintf("`supervisor status` on that node says what it waits for")
	case len(silent) > 0:
		return problem.New(problem.ServerUnreachable, "no server answers; %s", strings.Join(silent, "; ")).Because(cause).
			Hintf("start the supervisor there, or check the server setting and the firewall; this node keeps trying")
	}
	return problem.New(problem.ReachedSelf, "%s leads back to this node", o.Handshakes[0].URL).
		Hintf("behind a load balancer this passes by itself; otherwise point server at another node, or found a cluster with cluster-init")
}

// nobodyHasACluster reports whether all the other nodes answer, and each of them
// waits for a cluster too.
func nobodyHasACluster(o Observation) bool {
	others := 0
	for _, g := range o.Handshakes {
		if g.Self {
			continue
		}
		others++
		// With a full token, the greeting ends at the other node's lack of a CA.
		lacksCA := g.Fault != nil && g.Fault.Kind == wire.NotJoined
		waits := g.Fault == nil && !g.MayFound && g.Node.Phase == cluster.PhaseDiscovering
		if !lacksCA && !waits {
			return false
		}
	}
	return others > 0
}

// foundingHint says what to do about initial servers that do not agree.
func foundingHint(o Observation) string {
	const hint = "start every node in initial-servers, with the same list and token"
	knowsBetter := func(g wire.HandshakeResult) bool {
		return !g.Self && g.Fault == nil && !g.MayFound && g.Node.Phase == cluster.PhaseDiscovering
	}
	if slices.ContainsFunc(o.Handshakes, knowsBetter) {
		return hint + ". " + problem.RestoreAdvice
	}
	return hint
}

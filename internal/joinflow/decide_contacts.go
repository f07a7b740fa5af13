package joinflow

import (
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// This file has what a member keeps track of after a recovery, until the nodes of the
// replaced cluster have followed.

// contactFor is how long the nodes of a replaced cluster are called. One that returns later
// calls by itself, and by then an address may have passed to a stranger.
const contactFor = 24 * time.Hour

// listsURL reports whether a member has this supervisor URL.
func (l Leads) listsURL(url string) bool {
	return slices.ContainsFunc(l.Members, func(m cluster.Member) bool { return m.SupervisorURL == url })
}

// longestHistory returns the history of the node's cluster. A member that joined later
// learns it from the others, so that it too can tell an old member of the recovery.
func (p Place) longestHistory(o Observation) cluster.History {
	history := p.History
	for _, peer := range o.Peers.Histories {
		if peer.History.Head() == p.ClusterID && len(peer.History) > len(history) {
			history = peer.History
		}
	}
	return history
}

// remainingContacts returns the contacts that are still worth calling.
func (p Place) remainingContacts(o Observation) []string {
	if len(p.Contacts) == 0 || len(p.History) == 0 {
		return nil
	}
	latest := p.History[len(p.History)-1]
	if o.Now.Sub(latest.At) > contactFor {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Contacts), p.listsURL)
}

// stillUninformed drops those that have been reached, those whose name a member has taken,
// and those that are no longer called.
func (p Place) stillUninformed(o Observation) []cluster.Uninformed {
	called := p.remainingContacts(o)
	return slices.DeleteFunc(slices.Clone(p.Uninformed), func(other cluster.Uninformed) bool {
		nameTaken := slices.ContainsFunc(p.Members, func(m cluster.Member) bool { return m.Name == other.Name })
		return nameTaken || !slices.Contains(called, other.URL) || p.isInformed(o, other.URL)
	})
}

// isInformed reports whether the supervisor at a URL knows of the recovery, or need not.
func (p Place) isInformed(o Observation, url string) bool {
	saysSo := slices.ContainsFunc(o.Peers.Histories, func(peer wire.PeerHistory) bool {
		return peer.URL == url && peer.History.Head() == p.ClusterID
	})
	if saysSo {
		return true
	}
	// Every ping carries the history, and a node with other CAs gets it in a claim. So any
	// call that got through will do, unless it is one from before the recovery.
	probe, tried := o.Peers.At(url)
	fromBefore := probe.Fault == nil && p.History.Replaces(probe.Node.ClusterID)
	return tried && !fromBefore && !probe.Unreached()
}

package peer

import (
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// How often a target is called.
const (
	// missingEvery is for an address at which a member should answer and does not. It has no backoff, because it is
	// what keeps a wiped founder from founding a second cluster.
	missingEvery = 250 * time.Millisecond
	// presentEvery is the usual interval.
	presentEvery = time.Second
	// servingEvery is for two members that both serve. These calls are most of what an idle supervisor does, and a
	// death is noticed anyway when the connection ends.
	servingEvery = 2 * time.Second
	// settingEvery is for a healthy member's calls to a URL from the join settings at which no member is listed. They
	// only serve to notice another cluster there.
	settingEvery = 10 * time.Second
)

// maxTargets bounds how many URLs other nodes can make this one call or remember.
const maxTargets = 64

// Target is a URL that a node keeps calling.
type Target struct {
	URL string
	// Member is the member that is listed there, if any.
	Member cluster.Member
	// Claimed means that a stranger who answers there is sent a claim.
	Claimed bool
	Every   time.Duration
}

// IsDue reports whether it is time for the next call, given when the last one began.
func (t Target) IsDue(lastCall, now time.Time) bool { return now.Sub(lastCall) >= t.Every }

// ShouldProbe reports whether a node calls others of its own accord. It needs a cluster, and that cluster's CAs.
func ShouldProbe(self wire.LocalNode, hasCAs bool) bool {
	return hasCAs && self.ClusterID != 0 && self.Phase != cluster.PhaseRemoved
}

// Targets returns whom a probing node calls, and how often. joinURLs are those from the join settings.
//
// The first reason to call a URL wins, and the limit cuts off the last. So the members come first, and nothing that
// other nodes say can push one out or slow the calls to it.
func Targets(self wire.LocalNode, view wire.PeerView, joinURLs []string) []Target {
	list := targetList{targets: make([]Target, 0, len(self.Members)+1)}
	// A node whose address has changed may be a copy. If its URL is a name, that may still lead to the original.
	if !self.AddressChanged {
		list.skip = self.SupervisorURL
	}

	searching := !self.Etcd.Quorum
	for _, member := range self.Members {
		if member.ID == self.MemberID && !self.AddressChanged {
			continue
		}
		every := memberInterval(self, view, member)
		if every == missingEvery {
			searching = true
		}
		if member.SupervisorURL == "" {
			list.add(Target{URL: likelySupervisorURL(self.Endpoints, member.PeerURL), Every: presentEvery})
		} else {
			list.add(Target{URL: member.SupervisorURL, Member: member, Claimed: member.ID != 0, Every: every})
		}
	}
	// No member is listed at a contact, so only a node that serves may claim that address for its cluster.
	for _, url := range self.Contacts {
		list.add(Target{URL: url, Claimed: self.Etcd.Serving(), Every: missingEvery})
	}

	joinURLEvery := settingEvery
	if searching {
		joinURLEvery = presentEvery
	}
	for _, url := range joinURLs {
		list.add(Target{URL: url, Every: joinURLEvery})
	}
	// A node with a quorum need not look further: a member that moves calls it, and the member list follows.
	if !self.Etcd.Quorum {
		for _, url := range leads(self, view) {
			list.add(Target{URL: url, Every: presentEvery})
		}
	}
	return list.targets
}

func memberInterval(self wire.LocalNode, view wire.PeerView, member cluster.Member) time.Duration {
	last, _ := view.At(member.SupervisorURL)
	switch {
	case !last.Answered() || !last.Node.SpeaksFor(self.ClusterID, member.ID):
		return missingEvery
	case self.Etcd.Serving() && last.Node.Etcd.Serving():
		return servingEvery
	}
	return presentEvery
}

// leads returns the URLs at which, by the word of other nodes, a member of this cluster or of its successor may be.
func leads(self wire.LocalNode, view wire.PeerView) []string {
	var urls []string
	addIfMember := func(node wire.NodeStatus) {
		if node.Phase.IsMember() {
			urls = append(urls, node.SupervisorURL)
		}
	}
	for _, caller := range view.Callers {
		addIfMember(caller.Node)
	}
	for _, probe := range view.Probes {
		for _, seen := range probe.Seen {
			addIfMember(seen.Node)
		}
		if probe.Answered() {
			addIfMember(probe.Node)
		}
	}
	for _, other := range view.Histories {
		if other.ClusterID == self.History.Head() {
			urls = append(urls, other.URL)
		}
	}
	for _, claim := range view.RecentClaims {
		if claim.ClusterID == self.ClusterID {
			urls = append(urls, claim.From)
		}
	}
	return urls
}

// targetList collects targets with valid and distinct URLs, up to the limit.
type targetList struct {
	targets []Target
	// skip is a URL that is never added.
	skip string
}

func (l *targetList) add(target Target) {
	if target.URL == l.skip || len(l.targets) >= maxTargets || hasTarget(l.targets, target.URL) {
		return
	}
	if cluster.CheckURL(target.URL) == nil {
		l.targets = append(l.targets, target)
	}
}

func hasTarget(targets []Target, url string) bool {
	return slices.ContainsFunc(targets, func(target Target) bool { return target.URL == url })
}

// ClaimFor returns the claim to send after a probe, if one is needed. It is needed when a stranger answers at an
// address that belongs to this cluster. The stranger may be a member whose disk was wiped, and which would otherwise
// found a second cluster.
func ClaimFor(self wire.LocalNode, target Target, result wire.ProbeResult) (notice wire.Notice, needed bool) {
	if !target.Claimed || !result.Fault.Is(wire.NotJoined, wire.OtherCluster) {
		return wire.Notice{}, false
	}
	notice.Claim = wire.Claim{ClusterID: self.ClusterID, From: self.SupervisorURL}
	// The stranger may also be a member of a cluster that this one has replaced. It gives up its data on this word, so
	// only a node that serves may say it.
	if self.Etcd.Serving() {
		notice.Signed = self.History.Signed()
	}
	return notice, true
}

// likelySupervisorURL guesses where the supervisor of a member is whose record is lost. Most clusters use the same
// port on every machine.
func likelySupervisorURL(own cluster.Endpoints, peerURL string) string {
	host, _ := splitURL(peerURL)
	_, port := splitURL(own.SupervisorURL)
	return "https://" + net.JoinHostPort(host, port)
}

// likelyPeerAddress guesses where another node's peer port is. It takes that node's two ports to lie as far apart as
// this node's do.
func likelyPeerAddress(own cluster.Endpoints, supervisorURL string) string {
	distance := portOf(own.PeerURL) - portOf(own.SupervisorURL)
	host, _ := splitURL(supervisorURL)
	return net.JoinHostPort(host, strconv.Itoa(portOf(supervisorURL)+distance))
}

func splitURL(url string) (host, port string) {
	host, port, _ = net.SplitHostPort(cluster.HostPort(url))
	return host, port
}

func portOf(url string) int {
	_, text := splitURL(url)
	port, _ := strconv.Atoi(text)
	return port
}

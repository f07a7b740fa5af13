package joinflow

import (
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// contactFor is how long the nodes of a replaced cluster are called. One that
// returns later calls by itself, and an address may have passed to a stranger.
const contactFor = 24 * time.Hour

// Recovery is a cluster of one that has been built aside, and is to become this
// node's.
type Recovery struct {
	cluster.Replacement
	// Was is the node's cluster ID when the operator accepted the plan.
	Was      cluster.ID
	MemberID cluster.ID
	// Folder is under recovery/. With Trust it holds other CAs than the node has.
	Folder string
	Trust  bool
	// Copy means that the node's ID is that of a running original.
	Copy bool
	// Unlogged is set by a command that runs in the daemon's place.
	Unlogged RecoveryAudit
}

// blind reports whether the next step must not depend on the old data, which may
// be the very reason for a recovery.
func blind(r StateFile, o Observation) bool {
	return r.Install != "" || o.Held || o.Command != nil && o.Command.Intent == IntentRecover
}

// recovering carries out a restore or a forced quorum. Up to one write of the
// record the node is the old cluster's member, and after it the new one's.
func recovering(r StateFile, o Observation) (Decision, bool) {
	c := o.Command
	switch {
	case r.Install != "" && o.Did != ActInstall:
		return Decision{Act: ActInstall}, true
	case r.Install != "":
		// It counts as a voter once its entry has the address that it runs at.
		r.Install, r.Phase = "", cluster.PhaseLearner
		return save(r, ""), true
	case !blind(r, o):
		return Decision{}, false
	case c != nil && c.Intent == IntentRecover:
		return takeRecovery(r, o), true
	case c != nil && c.Intent != intentHold:
		return refuse(problem.New(problem.BadRequest, "a recovery is in progress on this node")), true
	case c != nil && o.Etcd.State == cluster.EtcdStopped:
		return Decision{Verdict: done("")}, true
	}
	return stayOut(o, problem.New(problem.EtcdStarting, "etcd is stopped while a recovery works on this node")), true
}

func takeRecovery(r StateFile, o Observation) Decision {
	c := o.Command
	rec := c.Recovery
	switch {
	case r.ClusterID == rec.By:
		return Decision{Verdict: done("")}
	case r.ClusterID != rec.Was:
		return refuse(problem.New(problem.Superseded, "this node has joined cluster %s meanwhile, so nothing was changed", r.ClusterID))
	case o.Etcd.State != cluster.EtcdStopped:
		return Decision{Act: ActStop}
	}
	var urls []string
	if rec.Of != 0 {
		urls = slices.Clone(r.Contacts)
		for _, m := range r.Members {
			if m.ID != r.MemberID && m.SupervisorURL != "" && !slices.Contains(urls, m.SupervisorURL) {
				urls = append(urls, m.SupervisorURL)
			}
		}
	}
	next := StateFile{
		Format: r.Format, NodeID: r.NodeID, Name: r.Name, NodeIP: r.NodeIP, Phase: cluster.PhaseJoining, MustNotFound: true,
		ClusterID: rec.By, MemberID: rec.MemberID, ObservedAt: o.Now, History: r.History.Then(rec.Replacement), Contacts: urls,
		SetAside: setAside(o, byOperator, "recovery"), Install: rec.Folder, Unlogged: rec.Unlogged, MakeCAs: o.Has != Trusted && !rec.Trust,
	}
	if rec.Of != 0 {
		next.Uninformed = toTell(r)
	}
	next.SetAside.Trust = rec.Trust || next.MakeCAs
	if rec.Copy {
		next.NodeID = cluster.NodeID(o.Spare.String())
	}
	// A command that runs in the daemon's place does not know the daemon's address.
	if o.Self.PeerURL != "" {
		next.PeerURL, next.NodeIP = o.Self.PeerURL, o.NodeIP
	}
	if rec.Of == 0 {
		return save(next, "restored a snapshot as a new cluster")
	}
	return save(next, "made a new cluster that replaces cluster "+rec.Of.String())
}

// superseded takes a node of a replaced cluster out of service and, if the
// operator has accepted the loss of all that it holds, into the successor.
func superseded(r StateFile, o Observation) (Decision, bool) {
	lineage, lead := successor(r, o)
	chain := lineage.From(r.ClusterID)
	if len(chain) == 0 || r.Phase == cluster.PhaseRemoved || o.Cloned != nil {
		return Decision{}, false
	}
	replaced := problem.New(problem.Superseded, "cluster %s has replaced this node's cluster", lineage.Head())
	waiting := replaced.AsWarning().Hintf("this node follows by itself once that cluster serves; `supervisor status` on its nodes says why it does not")
	accepted, c := chain[0].Accepted, o.Command
	whole := accepted == cluster.Everything() || !o.Data.Present
	switch {
	case o.Etcd.State != cluster.EtcdStopped:
		// This comes before the record, which a full disk could refuse.
		return Decision{Act: ActStop, Problem: waiting}, true
	case lineage.Head() != r.History.Head():
		r.History = lineage
		d := save(r, replaced.Message+"; it serves no more")
		d.Problem = waiting
		return d, true
	case c != nil && c.Intent != IntentRejoin:
		r.Phase, r.Intent, r.Actor = cluster.PhaseRemoved, "", ""
		if c.Intent == IntentPurge {
			r.Intent, r.Actor = c.Intent, c.Actor
			return save(r, "left the replaced cluster"), true
		}
		return save(r, "left the replaced cluster").with(done("this node has left the cluster")), true
	case c != nil && c.Force:
		return follow(r, o, lead, "joining the successor on an operator's command").with(done("this node sets its data aside and joins the successor")), true
	case c == nil && o.Has != Trusted:
		return seekTrust(r, o), true // Without the CAs it would never see the successor serve.
	case !whole && o.Position == nil:
		return Decision{Act: ActMeasure}, true
	case !whole && !accepted.Covers(*o.Position):
		waiting = problem.New(problem.Superseded, "%s, but this node holds writes whose loss nobody has accepted: it is at revision %d (term %d), and they were given up to revision %d (term %d)",
			replaced.Message, o.Position.Revision, o.Position.Term, accepted.Revision, accepted.Term).Hintf(supersededHint)
	case lead.Serving && c == nil:
		return follow(r, o, lead, "the operator has accepted the loss of all that this node holds, so it joins the successor"), true
	}
	if c != nil {
		return refuse(waiting), true
	}
	return idle(waiting), true
}

const supersededHint = "its data is untouched; `supervisor rejoin --force` sets it aside and joins the successor"

// unmeasured reports data that may hold anything.
func unmeasured(r StateFile, err error) *problem.Problem {
	return problem.New(problem.Superseded, "cluster %s has replaced this node's cluster, and this node cannot tell whether it holds writes whose loss nobody has accepted", r.History.Head()).
		Because(err.Error()).Hintf(supersededHint)
}

// successor returns the best word that the node's cluster was replaced, and who
// gave it. A successor that serves beats hearsay, and the recorded one its rivals.
func successor(r StateFile, o Observation) (lineage cluster.History, lead wire.PeerHistory) {
	best := 0
	if lineage = r.History; lineage.Replaces(r.ClusterID) {
		best = 1
	}
	for _, k := range o.Peers.Histories {
		score := 1
		switch k.Serving = k.Serving && k.ClusterID == k.History.Head(); {
		case !k.History.Replaces(r.ClusterID):
			continue
		case k.Serving && k.History.Replaces(r.History.Head()):
			score = 4
		case k.Serving && k.ClusterID == r.History.Head():
			score = 3
		case k.Serving:
			score = 2
		}
		if score > best {
			lineage, lead, best = k.History, k, score
		}
	}
	return lineage, lead
}

// follow starts over in the successor. The old list stays, as leads to it.
func follow(r StateFile, o Observation, lead wire.PeerHistory, event string) Decision {
	aside := setAside(o, byOperator, "superseded")
	aside.Trust = len(r.History.From(r.ClusterID).Signed()) > 0
	r = anew(r, o, aside)
	r.ClusterID, r.Former, r.Contacts, r.Unlogged = r.History.Head(), 0, nil, RecoveryAudit{}
	r.Uninformed = nil
	if lead.URL != "" {
		r.Contacts = []string{lead.URL}
	}
	if r.Intent == IntentRejoin {
		r.Intent = ""
	}
	if aside.Trust {
		r.Phase, r.ClusterID, r.MemberID, r.History, r.Intent = cluster.PhaseDiscovering, 0, 0, nil, ""
	}
	return save(r, event)
}

// rivals returns the URLs of clusters that replaced the same one as this node's.
func rivals(r StateFile, o Observation) (urls []string) {
	for _, k := range o.Peers.Histories {
		if k.ClusterID != r.ClusterID && k.ClusterID == k.History.Head() && r.History.Rivals(k.History) != 0 {
			urls = append(urls, k.URL)
		}
	}
	return urls
}

// inherited returns the cluster's lineage, which a member learns from the others.
func inherited(r StateFile, o Observation) cluster.History {
	lineage := r.History
	for _, k := range o.Peers.Histories {
		if k.History.Head() == r.ClusterID && len(k.History) > len(lineage) {
			lineage = k.History
		}
	}
	return lineage
}

// contacts returns the URLs that are still worth calling.
func contacts(r StateFile, o Observation) []string {
	if len(r.Contacts) == 0 || len(r.History) == 0 || o.Now.Sub(r.History[len(r.History)-1].At) > contactFor {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Contacts), func(url string) bool {
		return slices.ContainsFunc(r.Members, func(m cluster.Member) bool { return m.SupervisorURL == url })
	})
}

// toTell returns who must hear that this node's cluster is replaced.
func toTell(r StateFile) []cluster.Uninformed {
	untold := slices.Clone(r.Uninformed)
	for _, m := range r.Members.Without(r.MemberID) {
		if u := (cluster.Uninformed{Name: m.Name, URL: m.SupervisorURL}); !slices.Contains(untold, u) {
			untold = append(untold, u)
		}
	}
	return untold
}

// stillUntold drops those that have been reached, or whose name a member has taken.
// Like the contacts, all are given up after a day.
func stillUntold(r StateFile, o Observation) []cluster.Uninformed {
	called := contacts(r, o)
	return slices.DeleteFunc(slices.Clone(r.Uninformed), func(u cluster.Uninformed) bool {
		replaced := slices.ContainsFunc(r.Members, func(m cluster.Member) bool { return m.Name == u.Name })
		return replaced || !slices.Contains(called, u.URL) || reached(r, o, u.URL)
	})
}

// reached reports whether the supervisor at a URL has the news, or needs none.
func reached(r StateFile, o Observation, url string) bool {
	if slices.ContainsFunc(o.Peers.Histories, func(k wire.PeerHistory) bool { return k.URL == url && k.History.Head() == r.ClusterID }) {
		return true
	}
	// Every hello carries the news, and a node with other CAs gets it in a claim.
	s, tried := o.Peers.At(url)
	beforeRecovery := s.Fault == nil && r.History.Replaces(s.Node.ClusterID)
	return tried && !beforeRecovery && !s.Unreached()
}

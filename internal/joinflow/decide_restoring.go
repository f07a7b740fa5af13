package joinflow

import (
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// This file is the last part of a restore or a forced quorum on this node. Package recovery
// has built a cluster of one in a staging folder, and hands it over as a Command.
//
// One write of state.json commits to it (commitRecovery). Before that write the node is the
// old cluster's member, and after it the new one's. From there a restart finishes the job:
// the old data is set aside, the new data moves in, and the node becomes a Member.

// recoveryAtWork reports whether a recovery reads the node's data, or has a cluster ready.
func recoveryAtWork(o Observation) bool {
	return o.Held || o.Command != nil && o.Command.Intent == IntentRecover
}

// ignoresData reports whether the next step must not depend on the old data, since damage
// to that data may be the very reason for the recovery.
func ignoresData(s State, o Observation) bool { return is[Restoring](s.Stage) || recoveryAtWork(o) }

// makeWayForRecovery keeps etcd stopped, and serves no command but the recovery's own.
func makeWayForRecovery(s State, o Observation) Decision {
	if command := o.Command; command != nil {
		switch {
		case command.Intent == IntentRecover:
			return commitRecovery(s, o, command.Recovery)
		case command.Intent != intentHold:
			return refuse(problem.New(problem.BadRequest, "a recovery is in progress on this node"))
		case o.etcdStopped():
			return acknowledge()
		}
	}
	return stayOut(o, problem.New(problem.EtcdStarting, "etcd is stopped while a recovery works on this node"))
}

// commitRecovery saves the new cluster. The command stays pending while its data moves
// into place, and then comes here a second time for its verdict.
func commitRecovery(s State, o Observation, recovery Recovery) Decision {
	current := s.Stage.place().ClusterID
	switch {
	case current == recovery.By:
		return acknowledge()
	case current != recovery.PlannedIn:
		return refuse(problem.New(problem.Superseded,
			"this node has joined cluster %s meanwhile, so nothing was changed", current))
	case !o.etcdStopped():
		return Decision{Act: ActStop}
	case recovery.Of == 0:
		return save(restoring(s, o, recovery), "restored a snapshot as a new cluster")
	}
	return save(restoring(s, o, recovery), "made a new cluster that replaces cluster "+recovery.Of.String())
}

// restoring returns the state that commits to a recovery. It keeps nothing of the old
// state but who the node is, and whom it must tell.
func restoring(s State, o Observation, recovery Recovery) State {
	old := s.Stage.place()
	stage := Restoring{Folder: recovery.Folder, MakeCAs: !o.hasCAs() && !recovery.ChangesCAs}
	stage.ClusterID = recovery.By
	stage.MemberID = recovery.MemberID
	stage.ObservedAt = o.Now
	stage.History = old.History.Then(recovery.Replacement)
	stage.Unlogged = recovery.Unlogged
	if recovery.Of != 0 {
		stage.Contacts = old.othersURLs()
		stage.Uninformed = old.othersToInform()
	}

	aside := newSetAside(o, byOperator, "recovery")
	aside.Trust = recovery.ChangesCAs || stage.MakeCAs
	next := State{NodeID: s.NodeID, Name: s.Name, NodeIP: s.NodeIP, SetAside: &aside}
	if recovery.Copy {
		next.NodeID = cluster.NodeID(o.SpareID.String())
	}
	// A command that runs in the daemon's place may not know the daemon's address.
	if o.Self.PeerURL != "" {
		stage.PeerURL = o.Self.PeerURL
		next.NodeIP = o.NodeIP
	}
	return next.become(stage)
}

// decide moves the new data into place. The old data has been set aside by now.
func (r Restoring) decide(s State, o Observation) Decision {
	if o.LastAct != ActInstall {
		return Decision{Act: ActInstall, Folder: r.Folder}
	}
	// etcd lists the member as a voter already. The node counts as a learner until that
	// entry has the address at which it runs.
	return save(s.becomeMember(Member{Place: r.Place, MakeCAs: r.MakeCAs}, o.here()), "")
}

// othersURLs returns the supervisor URLs of the nodes that are to follow a recovery.
func (p Place) othersURLs() []string {
	urls := slices.Clone(p.Contacts)
	for _, member := range p.Members.Without(p.MemberID) {
		if member.SupervisorURL != "" && !slices.Contains(urls, member.SupervisorURL) {
			urls = append(urls, member.SupervisorURL)
		}
	}
	return urls
}

// othersToInform returns who must hear that this node's cluster is replaced.
func (p Place) othersToInform() []cluster.Uninformed {
	others := slices.Clone(p.Uninformed)
	for _, member := range p.Members.Without(p.MemberID) {
		other := cluster.Uninformed{Name: member.Name, URL: member.SupervisorURL}
		if !slices.Contains(others, other) {
			others = append(others, other)
		}
	}
	return others
}

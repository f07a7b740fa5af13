package joinflow

// decide starts a cluster of one. Until it is a voter, the founder gives its CAs to
// nobody. So while its log has no commit, it may still give up or start afresh.
func (Founding) decide(s State, o Observation) Decision {
	switch {
	case o.Etcd.Serving():
		return save(founded(s, o), "founded a new cluster")
	case !o.etcdStopped():
		return idle(nil)
	case o.Data.Committed && !o.hasCAs():
		return idle(lostCAs())
	case o.Data.Committed:
		return startEtcd(o, ActStart, nil)
	}
	return foundAfresh(s, o)
}

// foundAfresh decides for a founder whose etcd is stopped, and has committed nothing.
func foundAfresh(s State, o Observation) Decision {
	aside := newSetAside(o, automatic, "unfounded")
	if len(o.Peers.Claims) > 0 || !o.Settings.allowFounding() {
		aside.Trust = true // The cluster to join has CAs of its own.
		s.SetAside = &aside
		return save(s.become(Discovering{}), "gave up founding, to join a cluster instead")
	}
	if wait := o.restartIn(); wait > 0 {
		return idleFor(wait, nil)
	}
	if o.Data.Present {
		// etcd was killed just after it created its WAL. On that WAL it would start with
		// no members, and wait for ever.
		s.SetAside = &aside
		return save(s, "")
	}
	// If the process has restarted in this stage, it has forgotten who called it.
	if d, waiting := keepListening(o, o.Uptime); waiting {
		return d
	}
	if !o.hasCAs() {
		return Decision{Act: ActCreateTrust}
	}
	return startEtcd(o, ActFound, nil)
}

// founded returns the state of the first voter. Its IDs are the ones that etcd chose.
func founded(s State, o Observation) State {
	voter := Member{Voter: true, VoterSince: o.Now}
	voter.ClusterID = o.Etcd.ClusterID
	voter.MemberID = o.Etcd.MemberID
	voter.PeerURL = o.Self.PeerURL
	voter.ObservedAt = o.Now
	s.NodeIP = o.NodeIP
	voter.Members = knownMembers(s.become(voter), o)
	return s.become(voter)
}

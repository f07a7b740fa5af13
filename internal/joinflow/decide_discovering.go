package joinflow

// decide finds the cluster to join, or makes sure that there is none.
func (Discovering) decide(s State, o Observation) Decision {
	if o.Data.Present {
		return idle(strayData())
	}
	if !mayFound(s, o) {
		return seekCAs(s, o)
	}

	listened := o.Uptime
	if len(o.Settings.InitialServers) > 0 {
		// The same handshakes that look for a cluster also collect the others' agreement.
		if !chosenToFound(o) {
			return seekCAs(s, o)
		}
		listened = o.Agreement.Lasted
	}
	if d, waiting := keepListening(o, listened); waiting {
		return d
	}
	if o.PortProblem != nil {
		return retry(o.PortProblem)
	}
	return save(s.become(Founding{}), "")
}

// mayFound reports whether the settings allow founding, and nothing that this node knows
// speaks of an existing cluster.
func mayFound(s State, o Observation) bool {
	if !is[Discovering](s.Stage) || !o.Settings.allowFounding() {
		return false
	}
	signOfCluster := mustNotFound(s.Stage) || o.Credentials > BareToken || len(o.Peers.Claims) > 0 || o.Data.Present
	return !signOfCluster
}

package health

import (
	"maps"
	"slices"
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Expectations are what this node's settings say of the cluster.
type Expectations struct {
	// Voters is expected-voters.
	Voters                  int
	Servers, InitialServers []string
	// TokenFault is why the token in the settings would not open this cluster.
	TokenFault string
}

// settingsProblems compares this node's settings with the cluster as it is.
func settingsProblems(f Facts) []*problem.Problem {
	if !f.Self.Phase.IsMember() {
		return nil
	}
	problems := append(disagreements(f), staleToken(f))
	// Only a confirmed list can show that somebody is missing from it.
	if f.hasQuorum() {
		problems = append(problems, tooFewVoters(f), staleInitialServers(f))
	}
	return problems
}

// disagreements reports each common setting on which the members in touch differ.
func disagreements(f Facts) (problems []*problem.Problem) {
	byName := map[string][]cluster.CommonSetting{f.Self.Name: f.Self.Settings.List()}
	for _, m := range f.Self.Members.Without(f.Self.MemberID) {
		if card, found := f.Peers.NodeOf(f.Self.ClusterID, m); found {
			byName[m.Name] = card.Settings.List()
		}
	}
	for i, setting := range f.Self.Settings.List() {
		holders := map[string][]string{}
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			if value := byName[name][i].Value; value != "" {
				holders[value] = append(holders[value], name)
			}
		}
		if len(holders) > 1 {
			problems = append(problems, disagreement(setting, holders))
		}
	}
	return problems
}

// disagreement takes the names of the members that have each value.
func disagreement(setting cluster.CommonSetting, holders map[string][]string) *problem.Problem {
	var groups []string
	for _, value := range slices.Sorted(maps.Keys(holders)) {
		groups = append(groups, value+" on "+strings.Join(holders[value], " and "))
	}
	where := setting.Name
	if setting.EtcdArg {
		where += " in etcd-arg"
	}
	p := problem.New(problem.SettingsDiffer, "%s must be the same on all members, but is %s", setting.Name, strings.Join(groups, "; ")).
		Because(setting.Risk).
		Hintf("set the same %s on every node, and restart them in turn", where)
	p.Setting = setting.Name
	return p
}

func staleToken(f Facts) *problem.Problem {
	if f.Expected.TokenFault == "" {
		return nil
	}
	p := problem.New(problem.SettingsDiffer,
		"the token in this node's settings does not open its cluster, so it could not join again after losing its disk").
		Because(f.Expected.TokenFault).
		Hintf("set token to the output of `supervisor token show`, and restart this node")
	p.Setting = "token"
	return p
}

func tooFewVoters(f Facts) *problem.Problem {
	voters := len(f.Self.Members.Voters())
	if voters >= f.Expected.Voters {
		return nil
	}
	return problem.New(problem.TooFewVoters, "the cluster has %d of the %d voters that are expected", voters, f.Expected.Voters).
		Hintf("join another node, or run `supervisor rejoin` on one that has left; "+
			"if the cluster is meant to be this small, set `expected-voters: %d` and restart", voters)
}

// staleInitialServers reports URLs that lead to no member. A member may be listed
// under another name than its own URL, so nothing is said while one is missing.
func staleInitialServers(f Facts) *problem.Problem {
	var current []string
	for _, m := range f.Self.Members {
		if fault, _ := f.fault(m); fault != nil {
			return nil //nolint:nilerr // That member's fault is reported by itself.
		}
		current = append(current, m.SupervisorURL)
	}
	var stale, causes []string
	for _, url := range f.Expected.InitialServers {
		s, _ := f.Peers.At(url)
		switch {
		case slices.Contains(current, url):
		case s.Unreached():
			stale = append(stale, url)
			causes = append(causes, cluster.HostPort(url)+": "+s.Fault.Message)
		case s.Answered() && s.Node.Phase == cluster.PhaseRemoved:
			stale = append(stale, url)
			causes = append(causes, s.Node.Name+" has left the cluster")
		}
	}
	if len(stale) == 0 {
		return nil
	}
	slices.Sort(current)
	p := problem.New(problem.SettingsDiffer, "initial-servers is out of date: no member is at %s", strings.Join(stale, " or ")).
		Because(strings.Join(causes, "; ")).
		Hintf("a node that loses its disk looks for the cluster there. Unless that node is coming back, "+
			"set `initial-servers: [%s]` on every node, and restart them in turn", strings.Join(current, ", "))
	p.Setting = "initial-servers"
	return p
}

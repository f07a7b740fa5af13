package leader

import (
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// maxHops allows a joiner, a follower and one change of leader on the way.
const maxHops = 3

// rank says how likely a node is to get a request to the leader. Higher is better.
type rank int

const (
	rankUseless rank = iota
	// rankMember and rankRunningMember have no quorum, but can tell a joiner why there is none.
	rankMember
	rankRunningMember
	// rankHasQuorum knows the leader, and can pass the request on.
	rankHasQuorum
	rankSaysItLeads
	// rankOurLeader is the member that this node's own etcd follows.
	rankOurLeader
)

// route returns the URL of the supervisor to pass a request to, or "" if there is none. leader is the member that
// this node's etcd follows, if any.
func route(req wire.Request, self wire.LocalNode, leader cluster.ID, peers wire.PeerView) string {
	if req.Hops >= maxHops {
		return ""
	}
	bestURL := ""
	best := rankUseless
	for _, result := range peers.Probes {
		if candidate := rankOf(result, req, self, leader); candidate > best {
			best = candidate
			bestURL = result.URL
		}
	}
	if best >= rankHasQuorum {
		return bestURL
	}

	// The monitor may not have reached a new leader yet, so its listed URL is worth a try.
	entry, listed := self.Members.Find(leader)
	if listed && leader != self.MemberID && !knownAbsent(entry, req.From, self.ClusterID, peers) {
		return entry.SupervisorURL
	}
	return bestURL
}

func rankOf(result wire.ProbeResult, req wire.Request, self wire.LocalNode, leader cluster.ID) rank {
	node := result.Node
	otherNodeOfOurs := result.Answered() && node.ClusterID == self.ClusterID && node.Instance != self.Instance
	if !otherNodeOfOurs || !node.Phase.IsMember() || node.AddressChanged {
		return rankUseless
	}
	if node.MemberID == leader {
		return rankOurLeader
	}
	if node.Etcd.Quorum && node.Etcd.Leader == node.MemberID {
		return rankSaysItLeads
	}
	// A request that has been passed on once goes only to a leader, or followers would pass it around.
	if req.Hops > 0 {
		return rankUseless
	}
	if node.Etcd.Quorum {
		return rankHasQuorum
	}
	// A member can tell by itself why there is no quorum.
	if self.Phase.IsMember() {
		return rankUseless
	}
	if node.Etcd.State == cluster.EtcdRunning {
		return rankRunningMember
	}
	return rankMember
}

// knownAbsent reports whether another node than the member is at the member's URL. After a leader is wiped, its
// followers name it for a second more, and the request that they are passing on may come from that very address.
func knownAbsent(member cluster.Member, sender wire.NodeStatus, clusterID cluster.ID, peers wire.PeerView) bool {
	if sender.SupervisorURL == member.SupervisorURL && !sender.SpeaksFor(clusterID, member.ID) {
		return true
	}
	result, _ := peers.At(member.SupervisorURL)
	return result.Answered() && !result.Node.SpeaksFor(clusterID, member.ID)
}

// nobodyAnswers says why a joiner has no member to ask.
func nobodyAnswers(self wire.LocalNode, peers wire.PeerView) *problem.Problem {
	var findings, causes []string
	for _, result := range peers.Probes {
		fault := result.Fault
		if fault == nil {
			if result.Node.Instance != self.Instance {
				findings = append(findings, result.URL+": in phase "+string(result.Node.Phase))
			}
			continue
		}
		if fault.Kind == wire.ClocksDiffer {
			return problem.New(problem.ClockSkew, "%s: %s", result.URL, fault.Message).
				Because(fault.Cause).
				Hintf("%s", fault.Hint)
		}
		if fault.Kind == wire.OtherCluster {
			return problem.New(problem.ClusterMismatch,
				"%s belongs to another cluster than the one that this node is joining", result.URL).
				Because(fault.Cause).
				Hintf("correct the server setting, or run `supervisor rejoin --force` to join that cluster instead")
		}
		findings = append(findings, result.URL+": "+fault.Message)
		causes = append(causes, fault.Cause)
	}
	return problem.New(problem.ServerUnreachable, "no member of the cluster answers; %s", strings.Join(findings, "; ")).
		Because(strings.Join(causes, "; ")).
		Hintf("start the members, or check the server setting and the firewall; this node keeps trying. %s",
			problem.RestoreAdvice)
}

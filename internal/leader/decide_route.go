package leader

import (
	"strings"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// maxHops allows a joiner, a follower and one change of leader on the way.
const maxHops = 3

// route picks the supervisor to pass a request to, or none. leader is the one
// that this node's etcd follows, if any.
func route(req wire.Request, self wire.LocalNode, leader cluster.ID, near wire.PeerView) (url string) {
	if req.Hops >= maxHops {
		return ""
	}
	best := 0
	for _, s := range near.Probes {
		c, score := s.Node, 0
		switch {
		case !s.Answered() || c.ClusterID != self.ClusterID || c.Instance == self.Instance || !c.Phase.IsMember() || c.AddressChanged:
		case c.MemberID == leader:
			score = 5
		case c.Etcd.Quorum && c.Etcd.Leader == c.MemberID:
			score = 4
		case req.Hops > 0:
		case c.Etcd.Quorum:
			score = 3
		case self.Phase.IsMember(): // It can tell by itself why there is no quorum.
		case c.Etcd.State == cluster.EtcdRunning:
			score = 2
		default:
			score = 1
		}
		if score > best {
			url, best = s.URL, score
		}
	}
	m, listed := self.Members.Find(leader)
	if listed && best < 3 && leader != self.MemberID && !knownAbsent(m, req.From, self.ClusterID, near) {
		return m.SupervisorURL
	}
	return url
}

// knownAbsent reports whether another node than a member sits at its URL. After a
// leader is wiped, its followers name it for a second more, and the request that
// they are passing on may come from that very address.
func knownAbsent(m cluster.Member, sender wire.NodeStatus, clusterID cluster.ID, near wire.PeerView) bool {
	if sender.SupervisorURL == m.SupervisorURL && !sender.SpeaksFor(clusterID, m.ID) {
		return true
	}
	s, _ := near.At(m.SupervisorURL)
	return s.Answered() && !s.Node.SpeaksFor(clusterID, m.ID)
}

// nobodyAnswers says why a joiner has no member to ask.
func nobodyAnswers(self wire.LocalNode, near wire.PeerView) *problem.Problem {
	var faults, causes []string
	for _, s := range near.Probes {
		switch {
		case s.Fault == nil && s.Node.Instance == self.Instance:
		case s.Fault == nil:
			faults = append(faults, s.URL+": in phase "+string(s.Node.Phase))
		case s.Fault.Kind == wire.ClocksDiffer:
			return problem.New(problem.ClockSkew, "%s: %s", s.URL, s.Fault.Message).Because(s.Fault.Cause).Hintf("%s", s.Fault.Hint)
		case s.Fault.Kind == wire.OtherCluster:
			return problem.New(problem.ClusterMismatch, "%s belongs to another cluster than the one that this node is joining", s.URL).Because(s.Fault.Cause).
				Hintf("correct the server setting, or run `supervisor rejoin --force` to join that cluster instead")
		default:
			faults, causes = append(faults, s.URL+": "+s.Fault.Message), append(causes, s.Fault.Cause)
		}
	}
	return problem.New(problem.ServerUnreachable, "no member of the cluster answers; %s", strings.Join(faults, "; ")).Because(strings.Join(causes, "; ")).
		Hintf("start the members, or check the server setting and the firewall; this node keeps trying. %s", problem.RestoreAdvice)
}

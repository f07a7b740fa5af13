package cluster

import "time"

// Protocol numbers the messages between supervisors. It changes only when a
// release cannot work beside the one before it.
const Protocol = 1

// Level says what a release can do. It grows whenever a release can do something
// that must not be used until every member can.
type Level int

// The levels. A release that does not tell its level has the first.
const (
	LevelFirst Level = iota
	// LevelPlainCertificates takes monitor certificates that have no critical extension,
	// and gives a certificate without a common name no rights at the JSON gateway.
	LevelPlainCertificates

	// CurrentLevel is that of this release.
	CurrentLevel = LevelPlainCertificates
)

// MaxClockSkew is how far a newcomer's clock may be from the cluster's.
const MaxClockSkew = 30 * time.Second

// Versions says what a node runs.
type Versions struct {
	Supervisor string `json:"supervisor"`
	Etcd       string `json:"etcd"`
	Protocol   int    `json:"protocol"`
	Level      Level  `json:"level,omitempty"`
}

// Card is how a supervisor introduces itself to another.
type Card struct {
	NodeID    NodeID   `json:"nodeID"`
	Instance  Instance `json:"instance"`
	Name      string   `json:"name"`
	Phase     Phase    `json:"phase"`
	ClusterID ID       `json:"clusterID,omitempty"`
	MemberID  ID       `json:"memberID,omitempty"`
	Endpoints
	// Unsettled marks a disk that may be a copy: it woke at a new address, and
	// does not speak for its member ID until that is resolved.
	Unsettled bool `json:"unsettled,omitempty"`
	// Leaving is set while the node pursues an operator's `leave`.
	Leaving  bool           `json:"leaving,omitempty"`
	Versions Versions       `json:"versions"`
	Settings CommonSettings `json:"settings,omitzero"`
	Etcd     EtcdSummary    `json:"etcd"`
}

// Is reports whether the card's owner speaks for the given member.
func (c Card) Is(clusterID, memberID ID) bool {
	return c.ClusterID == clusterID && c.MemberID == memberID && memberID != 0 && !c.Unsettled && c.Phase != PhaseRemoved
}

// Member returns the entry that the card's owner has, or wants.
func (c Card) Member() Member {
	return Member{ID: c.MemberID, Name: c.Name, NodeID: c.NodeID, Learner: c.Phase != PhaseVoter, Endpoints: c.Endpoints}
}

// Self is what a node's join loop publishes for the rest of its process.
type Self struct {
	Card
	// Members is the last known list, read at ObservedAt.
	Members    Roster
	ObservedAt time.Time
	// Lineage leads to this node's cluster or, if that was replaced, beyond it.
	Lineage Lineage
	// Contacts are URLs to keep calling although no member is listed there.
	Contacts []string
	// Untold may not know that this node has replaced their cluster.
	Untold []Untold
	// VoterSince is when the node last became a voter, if it knows.
	VoterSince time.Time
	// MayFound means that nothing on this node speaks of an existing cluster.
	MayFound bool
	// Problem is what the join loop is waiting for, if it is waiting.
	Problem *Problem
	// Pending is an operator's command that has not taken effect yet.
	Pending *Problem
}

// Hello is the one question that supervisors with a common CA ask each other.
type Hello struct {
	From    Card       `json:"from"`
	Gauges  EtcdGauges `json:"gauges"`
	Lineage Lineage    `json:"lineage,omitempty"`
	// Pause asks the receiver to hold its clients' requests for a hand-over.
	Pause bool `json:"pause,omitempty"`
	// Confirm asks for a linearizable read before the reply.
	Confirm bool `json:"confirm,omitempty"`
	// Dial asks the receiver to try these peer URLs.
	Dial []string `json:"dial,omitempty"`
}

// HelloReply answers a Hello.
type HelloReply struct {
	Card    Card       `json:"card"`
	Gauges  EtcdGauges `json:"gauges"`
	Time    time.Time  `json:"time"`
	Members Roster     `json:"members,omitempty"`
	Lineage Lineage    `json:"lineage,omitempty"`
	// Heard are the nodes that the receiver is in touch with.
	Heard []Heard `json:"heard,omitempty"`
	// Confirmed means that the member is serving and, after the Hello arrived,
	// had applied all that the leader had committed.
	Confirmed bool            `json:"confirmed,omitempty"`
	Dialled   map[string]Dial `json:"dialled,omitempty"`
}

// Heard is a card and how long ago it was last seen.
type Heard struct {
	Card Card          `json:"card"`
	Age  time.Duration `json:"age"`
}

// Dial is the result of trying a peer port.
type Dial struct {
	Fault *Problem `json:"fault,omitempty"`
	// Instance is set when a joiner answered in place of etcd.
	Instance Instance `json:"instance,omitempty"`
}

// Sighting is the result of one Hello.
type Sighting struct {
	URL string
	// At is when the call began.
	At time.Time
	// Fault is why there was no reply. Its message is a few words, such as
	// "connection refused".
	Fault *Problem
	HelloReply
	// Kin is set for a reply from any cluster, even one that is a Fault.
	Kin Kin
	// Skew is by how much the other clock is surely ahead of ours.
	Skew time.Duration
	// PeerFault is why the peer port of the member at this URL did not answer.
	PeerFault *Problem
}

// Answered reports whether the Hello got a reply.
func (s Sighting) Answered() bool { return s.Fault == nil && s.Card.Instance != "" }

// Unreached reports whether the Hello failed before the other side could learn
// anything. A stranger that is refused for its certificate was reached.
func (s Sighting) Unreached() bool {
	return s.Fault != nil && (s.Fault.Reason == ServerUnreachable || s.Fault.Reason == ClockSkew)
}

// Claim tells whoever sits at a member's address that a cluster lists it. It
// carries no secret and proves nothing: it can only stop a founding and offer a
// URL at which to try the token.
type Claim struct {
	ClusterID ID     `json:"clusterID"`
	From      string `json:"from"`
}

// Notice is a claim as it is sent, with the successions that only their seals
// can vouch for.
type Notice struct {
	Claim
	Sealed Lineage `json:"sealed,omitempty"`
}

// Neighbours is all that a node currently knows of other supervisors.
type Neighbours struct {
	// AllTried means that every URL worth trying has been tried once. Surveyed is
	// content with a member that has quorum.
	AllTried, Surveyed bool
	Sightings          []Sighting
	// Kin are the nodes in touch that know of a recovery, whatever their cluster.
	Kin []Kin
	// Callers have lately sent a Hello.
	Callers []Heard
	// Claims holds every claim since this process started; Fresh, those that
	// are still being repeated.
	Claims, Fresh []Claim
	// Unidentified is how long ago the earliest caller arrived that has not said yet
	// who it is, or zero. It is known only while the node has no cluster.
	Unidentified time.Duration
}

// Cards returns the card of every node in touch, in either direction.
func (n Neighbours) Cards() []Card {
	cards := make([]Card, 0, len(n.Sightings)+len(n.Callers))
	for _, s := range n.Sightings {
		if s.Answered() {
			cards = append(cards, s.Card)
		}
	}
	for _, h := range n.Callers {
		cards = append(cards, h.Card)
	}
	return cards
}

// CardOf returns the card of the node that speaks for a member. Of two that
// claim to, the one at the listed address wins.
func (n Neighbours) CardOf(clusterID ID, m Member) (best Card, found bool) {
	consider := func(c *Card) {
		if c.Is(clusterID, m.ID) && (!found || best.PeerURL != m.PeerURL && c.PeerURL == m.PeerURL) {
			best, found = *c, true
		}
	}
	for i := range n.Sightings {
		if n.Sightings[i].Fault == nil {
			consider(&n.Sightings[i].Card)
		}
	}
	for i := range n.Callers {
		consider(&n.Callers[i].Card)
	}
	return best, found
}

// At returns the latest sighting of a URL.
func (n Neighbours) At(supervisorURL string) (Sighting, bool) {
	for i := range n.Sightings {
		if n.Sightings[i].URL == supervisorURL {
			return n.Sightings[i], true
		}
	}
	return Sighting{}, false
}

// QuorumSeen reports whether another member of the cluster says it has quorum.
func (n Neighbours) QuorumSeen(clusterID ID) bool {
	for i := range n.Sightings {
		if s := &n.Sightings[i]; s.Fault == nil && s.Card.ClusterID == clusterID && s.Card.Etcd.Quorum {
			return true
		}
	}
	return false
}

// Moved returns the members that answer from another peer URL than the listed
// one, and where.
func (n Neighbours) Moved(clusterID ID, members Roster) map[ID]string {
	moved := map[ID]string{}
	for _, m := range members {
		if card, ok := n.CardOf(clusterID, m); ok && card.Phase.IsMember() && card.PeerURL != m.PeerURL {
			moved[m.ID] = card.PeerURL
		}
	}
	return moved
}

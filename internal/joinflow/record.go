package joinflow

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// Format is the version of state.json that this build reads and writes.
const Format = 1

// Intent is an operator's command that has been accepted and is not done yet.
type Intent string

// The intents.
const (
	IntentLeave Intent = "leave"
	// IntentPurge leaves, and then deletes keys and data.
	IntentPurge Intent = "leave-purge"
	// IntentRejoin gives up the member ID, to come back under a new one.
	IntentRejoin Intent = "rejoin"
)

// The commands that are carried out at once, and so never recorded as intents.
const (
	// IntentRecover puts the data of a Recovery in place.
	IntentRecover Intent = "recover"
	// intentHold ends once etcd has stopped for Runner.Hold.
	intentHold Intent = "hold"
)

// SetAside is a decision to move etcd's directory that may not be carried out yet.
type SetAside struct {
	// Name is the folder under set-aside/.
	Name string `json:"name"`
	// Trust takes the keys and the token along.
	Trust bool `json:"trust,omitempty"`
}

// RecoveryAudit is who ran which recovery.
type RecoveryAudit struct {
	Action string `json:"action"`
	Actor  string `json:"actor"`
}

// StateFile is state.json.
type StateFile struct {
	Format int            `json:"format"`
	NodeID cluster.NodeID `json:"nodeID"`
	Name   string         `json:"name"`
	NodeIP netip.Addr     `json:"nodeIP,omitzero"`
	Phase  cluster.Phase  `json:"phase"`
	// MustNotFound is set once the node has learnt of any cluster.
	MustNotFound bool       `json:"neverFound,omitempty"`
	ClusterID    cluster.ID `json:"clusterID,omitempty"`
	// MemberID is drawn by the node before it asks for admission, so that asking
	// again after a crash or a lost reply finds the same entry.
	MemberID cluster.ID `json:"memberID,omitempty"`
	// Former is the member ID before this one, until this one is admitted.
	Former cluster.ID `json:"formerMemberID,omitempty"`
	// PeerURL, with NodeIP, is where this disk is entitled to run MemberID.
	PeerURL    string          `json:"peerURL,omitempty"`
	Members    cluster.Members `json:"members,omitempty"`
	ObservedAt time.Time       `json:"observedAt,omitzero"`
	Intent     Intent          `json:"intent,omitempty"`
	// Actor is who asked for the intent, or for the rejoin that is under way.
	Actor    string    `json:"actor,omitempty"`
	SetAside *SetAside `json:"setAside,omitempty"`
	// Install names the folder under recovery/ whose data takes the place of what
	// is set aside. Saving it is the moment at which a recovery takes effect.
	Install string `json:"install,omitempty"`
	// Unlogged is a recovery that ran while the daemon was down, and so is missing
	// from its log. It is kept until the node is a voter.
	Unlogged RecoveryAudit `json:"unlogged,omitzero"`
	// MakeCAs is set on a restored cluster that has never had any.
	MakeCAs bool `json:"makeCAs,omitempty"`
	// History leads to ClusterID or, once that is known to be replaced, beyond it.
	History cluster.History `json:"lineage,omitempty"`
	// Contacts are supervisor URLs from the other side of a recovery, until a
	// member is listed there: the nodes that are to follow, or the one to follow.
	Contacts []string `json:"awaited,omitempty"`
	// Uninformed are the members of the replaced cluster that may not know of it yet.
	Uninformed []cluster.Uninformed `json:"untold,omitempty"`
	// VoterSince is where the snapshot schedule begins.
	VoterSince time.Time `json:"voterSince,omitzero"`
	// RolledBack is etcd's evidence that the log is shorter than the member once
	// told the leader. It notices only until the next election, so it is kept.
	RolledBack string `json:"rolledBack,omitempty"`
	// RebuiltAt is when damaged data was last given up.
	RebuiltAt time.Time `json:"rebuiltAt,omitzero"`
}

// ErrNewerFormat means that a later release wrote the record.
var ErrNewerFormat = errors.New("state.json was written by a newer release; install that release again")

// ParseStateFile decodes and checks state.json.
func ParseStateFile(text []byte) (StateFile, error) {
	// A newer format may not decode at all, and must not be taken for damage.
	var head struct{ Format int }
	if json.Unmarshal(text, &head) == nil && head.Format > Format {
		return StateFile{}, fmt.Errorf("%w (it has format %d, this release reads %d)", ErrNewerFormat, head.Format, Format)
	}
	var r StateFile
	if err := json.Unmarshal(text, &r); err != nil {
		return StateFile{}, err
	}
	return r, r.Check()
}

// Check is the invariant of every record that is loaded or saved.
func (r StateFile) Check() error {
	admitted := r.Phase == cluster.PhaseJoining || r.Phase.IsMember()
	switch {
	case r.Format != Format:
		return fmt.Errorf("unknown format %d", r.Format)
	case r.NodeID == "":
		return errors.New("no node ID")
	case r.Phase == cluster.PhaseStarting || !slices.Contains(cluster.Phases(), r.Phase):
		return fmt.Errorf("unknown phase %q", r.Phase)
	case admitted && (r.ClusterID == 0 || r.MemberID == 0 || !r.MustNotFound):
		return fmt.Errorf("phase %s without a cluster and member ID", r.Phase)
	case r.Phase == cluster.PhaseFounding && r.MustNotFound:
		return errors.New("founding, though the node knows of a cluster")
	case !slices.Contains([]Intent{"", IntentLeave, IntentPurge, IntentRejoin}, r.Intent):
		return fmt.Errorf("unknown intent %q", r.Intent)
	case r.SetAside != nil && (r.Phase.IsMember() || !filepath.IsLocal(r.SetAside.Name)):
		return errors.New("a member's data is marked to be set aside, or the folder is not valid")
	case r.Install != "" && (r.Phase != cluster.PhaseJoining || !filepath.IsLocal(r.Install)):
		return errors.New("restored data is to be installed in the wrong phase, or the folder is not valid")
	}
	return cluster.CheckName(r.Name)
}

// Traces is what a data directory without a usable state.json still shows.
type Traces struct {
	// Used means that it holds keys, a token, set-aside data or a bad record.
	Used bool
	Data cluster.Data
	// Members is the list in etcd's database, if that is readable.
	Members cluster.Members
}

// Derive makes the record of a node that has none. Only a directory with no
// trace of an earlier life is a fresh start.
func Derive(id cluster.NodeID, name string, t Traces) StateFile {
	r := StateFile{Format: Format, NodeID: id, Name: name, Phase: cluster.PhaseDiscovering, MustNotFound: t.Used || t.Data.Present}
	if t.Data.MemberID == 0 {
		return r
	}
	r.Phase, r.ClusterID, r.MemberID, r.Members = cluster.PhaseLearner, t.Data.ClusterID, t.Data.MemberID, t.Members
	if self, listed := t.Members.Find(r.MemberID); listed {
		if r.PeerURL = self.PeerURL; !self.Learner {
			r.Phase = cluster.PhaseVoter
		}
		if self.NodeID != "" {
			r.NodeID = self.NodeID
		}
		if cluster.CheckName(self.Name) == nil {
			r.Name = self.Name
		}
	}
	return r
}

// Renamed applies the node-name setting, unless another member has that name.
func (r StateFile) Renamed(name string) (renamed StateFile, ok bool) {
	taken := slices.ContainsFunc(r.Members.Without(r.MemberID), func(m cluster.Member) bool { return m.Name == name })
	if name != r.Name && r.Phase.IsMember() && taken {
		return r, false
	}
	r.Name = name
	return r, true
}

// placed fills in the current address where the stored one is no evidence of a
// move: before admission, and in a record that had to be derived.
func (r StateFile) placed(peerURL string, ip netip.Addr) StateFile {
	if r.PeerURL == "" || !r.NodeIP.IsValid() {
		r.NodeIP = ip
	}
	if r.PeerURL == "" && r.Phase.IsMember() {
		r.PeerURL = peerURL
	}
	return r
}

// unsettled reports whether the disk woke at another address than its own.
// A copy that keeps the advertise-address differs only in its node-ip.
func (r StateFile) unsettled(peerURL string, ip netip.Addr) bool {
	return r.PeerURL != "" && (r.PeerURL != peerURL || r.NodeIP.IsValid() && r.NodeIP != ip)
}

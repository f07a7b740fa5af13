package child

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// change makes one change to the member list, or hands over leadership.
func (m *member) change(ctx context.Context, change cluster.Change) error {
	if !m.isReady() { // republish relies on this.
		return errors.New("etcd is not ready yet")
	}
	status := m.raftStatus()
	now := standing{leads: status.Lead == status.ID, term: status.GetTerm(), members: m.members()}
	if err := checkBasis(now, change); err != nil {
		return err
	}
	target := change.Member
	var err error
	switch change.Kind {
	case cluster.ChangeAdd:
		err = m.addLearner(ctx, target)
	case cluster.ChangePromote:
		_, err = m.server.PromoteMember(m.asRoot(ctx), uint64(target.ID))
	case cluster.ChangeAddress:
		// etcd stores the learner flag along with the URL, so the entry must carry the present one.
		_, err = m.server.UpdateMember(m.asRoot(ctx), etcdMember(target))
	case cluster.ChangeRemove:
		_, err = m.server.RemoveMember(m.asRoot(ctx), uint64(target.ID))
	case cluster.ChangeHandOver:
		err = m.handOver(ctx, target.ID)
	default:
		err = fmt.Errorf("unknown change %q", change.Kind)
	}
	return err
}

// addLearner adds a learner whatever the request says, because a new voter could cost quorum.
//
// The ID is the joiner's own random draw. etcd's would be a hash of the URL and the time, so that a repeated request
// could not be told from a new one.
func (m *member) addLearner(ctx context.Context, joiner cluster.Member) error {
	joiner.Learner = true
	_, err := m.server.AddMember(m.asRoot(ctx), etcdMember(joiner))
	return err
}

func etcdMember(from cluster.Member) membership.Member {
	return membership.Member{
		ID:             types.ID(from.ID),
		RaftAttributes: membership.RaftAttributes{PeerURLs: []string{from.PeerURL}, IsLearner: from.Learner},
		Attributes:     membership.Attributes{Name: from.Name},
	}
}

// handOver passes leadership on, and reports the new leader before it returns.
func (m *member) handOver(ctx context.Context, to cluster.ID) error {
	m.pause(ctx)
	if err := m.moveLeader(ctx, to); err != nil {
		return err
	}
	m.sample(nil)
	return nil
}

// followers is empty unless this member leads.
func (m *member) followers() (followers []follower) {
	status := m.raftStatus()
	for id, progress := range status.Progress {
		if id == status.ID {
			continue
		}
		followers = append(followers, follower{
			id:        cluster.ID(id),
			learner:   progress.IsLearner,
			connected: m.isConnected(cluster.ID(id)),
			stored:    progress.Match,
			answered:  progress.RecentActive,
		})
	}
	return followers
}

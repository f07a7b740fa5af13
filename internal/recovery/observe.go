package recovery

import (
	"context"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/etcdfile"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

// Status says what this node has, for a recovery here or on another node.
func (r *Runner) Status(ctx context.Context) wire.RecoveryStatus {
	status, _ := r.ownStatus(ctx) // Other nodes need only know that it has no log to offer.
	return status
}

// ownStatus always returns a status. The error says why that has no Log, if reading failed.
func (r *Runner) ownStatus(ctx context.Context) (wire.RecoveryStatus, error) {
	self := r.cfg.JoinLoop.Self()
	etcd := r.cfg.Etcd.Status()
	status := wire.RecoveryStatus{Node: self.NodeStatus, History: self.History, Recovering: r.carrying.Load()}

	// etcd's last report may be from before the other members died, so a quorum is asked.
	view, err := r.cfg.Etcd.View(ctx, 0)
	status.Node.Etcd.Quorum = err == nil
	if err == nil {
		status.Log = &cluster.LogEnd{Term: view.Term, Index: view.Applied, Revision: view.Revision}
		status.Members = view.Members
		return status, nil
	}
	status.Log, err = r.readLogEnd(ctx, self.MemberID, etcd)
	return status, err
}

// readLogEnd reads the end of the log from the disk. It returns nil without an error if the
// disk holds no data of this member.
func (r *Runner) readLogEnd(ctx context.Context, member cluster.ID, etcd cluster.EtcdStatus) (*cluster.LogEnd, error) {
	data, err := r.cfg.Disk.Inspect()
	if err != nil {
		return nil, err
	}
	if data.MemberID == 0 || data.MemberID != member {
		return nil, nil
	}
	end, err := etcdfile.End(ctx, r.cfg.Dir, etcd)
	if err != nil {
		return nil, err
	}
	return &end, nil
}

// observe gathers what a plan rests on. It looks at this node last, because asking the
// others can take seconds.
func (r *Runner) observe(ctx context.Context, newTrust cluster.Trust) Situation {
	s := Situation{Offline: r.cfg.Offline, Servers: r.cfg.Servers, InitialServers: r.cfg.InitialServers}

	self := r.cfg.JoinLoop.Self()
	s.Others = r.cfg.Peers.RecoveryStatuses(ctx, r.urlsToAsk(self))
	s.Now = clock.Now()
	s.OnPeerPort = r.cfg.Peers.OnPeerPort(ctx, self.Members.Without(self.MemberID))
	s.Calling = r.callingMembers(self.ClusterID)
	if self.ClusterID == 0 {
		s.SignsOfLife = r.cfg.Peers.SignsOfLife(ctx, s.Others, r.futurePeerCA(newTrust))
	}

	data, err := r.cfg.Disk.Inspect()
	s.HasData = data.Present || err != nil

	own, err := r.ownStatus(ctx)
	s.Log = own.Log
	if err != nil && !etcdfile.IsDamage(err) {
		s.LogReadError = datadir.ReadableError(err)
	}
	s.Self = r.cfg.JoinLoop.Self()
	s.Self.Etcd = own.Node.Etcd
	if r.cfg.Offline && !s.Self.AddressChanged {
		s.Self.AddressChanged = r.cfg.WouldMove(ctx)
	}
	return s
}

// urlsToAsk are all that may have a member, but for this node's own.
func (r *Runner) urlsToAsk(self wire.LocalNode) []string {
	view := r.cfg.Peers.PeerView()
	view.Claims = nil // Anybody can send a claim, so its silent sender must not count as a missing member.
	urls := wire.MemberURLs(slices.Concat(r.cfg.Servers, r.cfg.InitialServers), self, view)
	slices.Sort(urls)
	urls = slices.Compact(urls)
	return slices.DeleteFunc(urls, func(url string) bool { return url == "" || url == self.SupervisorURL })
}

func (r *Runner) callingMembers(clusterID cluster.ID) []cluster.ID {
	var members []cluster.ID
	for _, caller := range r.cfg.Peers.PeerView().Callers {
		if caller.Node.SpeaksFor(clusterID, caller.Node.MemberID) {
			members = append(members, caller.Node.MemberID)
		}
	}
	return members
}

// futurePeerCA returns the CA that will sign the new cluster's members, if it exists yet.
func (r *Runner) futurePeerCA(newTrust cluster.Trust) *tlsutil.CA {
	if restored, err := tlsutil.ParseAuthority(newTrust); err == nil {
		return restored.Peer
	}
	if present := r.cfg.Keys.Authority(); present != nil {
		return present.Peer
	}
	return nil
}

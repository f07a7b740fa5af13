package daemon

import (
	"context"
	"slices"

	"github.com/etcdsupervisor/etcd-supervisor/internal/peer"
	"github.com/etcdsupervisor/etcd-supervisor/internal/wire"
)

func (n *node) newPeers() *peer.Peers {
	return peer.New(peer.Config{
		Self: n.flow.Self, Etcd: n.etcd, Keys: n.keys, Servers: n.settings.Servers, InitialServers: n.settings.InitialServers,
		Unidentified: n.connections.LongestUnidentified, Changed: n.events.Notify, NextEvent: n.events.Receive,
	})
}

// survey has every member prove that it serves. A member that cannot counts as
// unreachable, even while raft still has a connection to it.
func (n *node) survey(ctx context.Context) []wire.ProbeResult {
	self, hellos := n.flow.Self(), map[string]wire.Ping{}
	for _, m := range self.Members.Without(self.MemberID) {
		hellos[m.SupervisorURL] = wire.Ping{Confirm: true}
	}
	var sightings []wire.ProbeResult
	for _, s := range n.peers.PingAll(ctx, hellos) {
		serves := s.Confirmed && !s.Node.Etcd.RefusesClients
		s.PeerFault = s.Fault
		s.Node.Etcd.Quorum, s.Node.Etcd.Ready = serves, serves
		sightings = append(sightings, s)
	}
	return slices.Clip(sightings)
}

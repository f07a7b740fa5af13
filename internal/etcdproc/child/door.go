package child

import (
	"context"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// clientGuard guards the client port, the JSON gateway included. Its interceptors run
// before etcd's own.
type clientGuard struct {
	server atomic.Pointer[etcdserver.EtcdServer]
	out    *reporter
	requestGate
}

func (d *clientGuard) options() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.UnaryInterceptor(d.unary), grpc.StreamInterceptor(d.stream)}
}

func (d *clientGuard) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if instead := membershipCommand(info.FullMethod); instead != "" {
		return nil, status.Error(codes.FailedPrecondition, "etcd-supervisor manages this cluster's members: "+instead)
	}
	ctx, err := correctLogin(ctx, d.server.Load())
	if err != nil {
		return nil, err
	}
	if err := d.enter(ctx); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	defer d.leave()
	if info.FullMethod == pb.Maintenance_Defragment_FullMethodName {
		end := d.out.defragmenting()
		defer end()
	}
	return next(ctx, req)
}

func membershipCommand(method string) string {
	switch method {
	case pb.Cluster_MemberAdd_FullMethodName:
		return "to add one, run `supervisor server --server URL --token TOKEN` on the new node"
	case pb.Cluster_MemberRemove_FullMethodName:
		return "use `supervisor member remove NAME`, or `supervisor leave` on the node itself"
	case pb.Cluster_MemberPromote_FullMethodName:
		return "a learner is promoted once it has caught up; `supervisor status` says what it waits for"
	case pb.Cluster_MemberUpdate_FullMethodName:
		return "restart `supervisor server` on that node with its new address, and the list follows"
	}
	return ""
}

// stream turns a learner's refusal into one that clients retry. They take
// etcd's own for final, and end a watch that another endpoint could serve.
func (d *clientGuard) stream(srv any, ss grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	server := d.server.Load()
	if server != nil && info.FullMethod != pb.Maintenance_Snapshot_FullMethodName {
		// Server.IsLearner panics on a member that has applied its own removal.
		if self := server.Cluster().Member(server.MemberID()); self == nil || self.IsLearner {
			return status.Error(codes.Unavailable, "etcd-supervisor: this member is not a voter; use another endpoint")
		}
	}
	ctx, err := correctLogin(ss.Context(), server)
	if err != nil {
		return err
	}
	return next(srv, correctedStream{ServerStream: ss, ctx: ctx})
}

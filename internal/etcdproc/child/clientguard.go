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

// clientGuard sees every gRPC call on the client port, those of the JSON gateway included, before etcd does.
type clientGuard struct {
	// server is nil until etcd has started. The guard must exist before that, to be among etcd's options.
	server   atomic.Pointer[etcdserver.EtcdServer]
	reporter *reporter
	gate     requestGate
}

func (g *clientGuard) options() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.UnaryInterceptor(g.unary), grpc.StreamInterceptor(g.stream)}
}

func (g *clientGuard) unary(
	ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler,
) (any, error) {
	// etcd's own check of membership changes is off, so only the supervisor's rules keep them safe.
	if advice, changesMembers := membershipAdvice[info.FullMethod]; changesMembers {
		return nil, status.Error(codes.FailedPrecondition, "etcd-supervisor manages this cluster's members: "+advice)
	}
	ctx, err := correctLogin(ctx, g.server.Load())
	if err != nil {
		return nil, err
	}
	if err := g.gate.enter(ctx); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	defer g.gate.leave()
	if info.FullMethod == pb.Maintenance_Defragment_FullMethodName {
		end := g.reporter.defragmenting()
		defer end()
	}
	return next(ctx, req)
}

// membershipAdvice has every call that changes the member list, with what to do instead.
var membershipAdvice = map[string]string{
	pb.Cluster_MemberAdd_FullMethodName: "to add one, " +
		"run `supervisor server --server URL --token TOKEN` on the new node",
	pb.Cluster_MemberRemove_FullMethodName: "use `supervisor member remove NAME`, " +
		"or `supervisor leave` on the node itself",
	pb.Cluster_MemberPromote_FullMethodName: "a learner is promoted once it has caught up; " +
		"`supervisor status` says what it waits for",
	pb.Cluster_MemberUpdate_FullMethodName: "restart `supervisor server` on that node with its new address, " +
		"and the list follows",
}

// stream does not use the gate, because a stream may stay open for ever.
func (g *clientGuard) stream(
	service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler,
) error {
	server := g.server.Load()
	if err := refuseUnlessVoter(server, info.FullMethod); err != nil {
		return err
	}
	ctx, err := correctLogin(stream.Context(), server)
	if err != nil {
		return err
	}
	return next(service, correctedStream{ServerStream: stream, ctx: ctx})
}

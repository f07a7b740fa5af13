package child

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// refuseUnlessVoter refuses the streams that a learner does not serve, with an error that clients retry.
//
// etcd's own refusal has the code FailedPrecondition (newStreamInterceptor in etcdserver/api/v3rpc/interceptor.go).
// Clients take that for final, and end a watch that another endpoint could serve.
func refuseUnlessVoter(server *etcdserver.EtcdServer, method string) error {
	if server == nil || method == pb.Maintenance_Snapshot_FullMethodName {
		return nil
	}
	// Server.IsLearner would panic on a member that is not listed, such as one that has applied its own removal.
	self := server.Cluster().Member(server.MemberID())
	if self == nil || self.IsLearner {
		return status.Error(codes.Unavailable, "etcd-supervisor: this member is not a voter; use another endpoint")
	}
	return nil
}

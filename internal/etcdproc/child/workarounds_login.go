package child

import (
	"context"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// gatewayMark is the metadata by which etcd knows a call from its JSON gateway.
const gatewayMark = "grpcgateway-accept"

// correctLogin returns the context from which etcd is to learn who calls. It only
// ever takes an identity away.
func correctLogin(ctx context.Context, server *etcdserver.EtcdServer) (context.Context, error) {
	// Auth may be turned on while the call is under way, so this does not ask whether it is.
	ctx = markGatewayCall(ctx)
	if server == nil || !server.AuthStore().IsAuthEnabled() {
		return ctx, nil
	}
	return voidOldToken(ctx, server)
}

// markGatewayCall keeps a call through the JSON gateway from acting as the node's
// serving certificate, with which the gateway calls gRPC. etcd ignores that
// certificate only if the HTTP client has sent an Accept header (AuthInfoFromTLS in
// auth/store.go).
func markGatewayCall(ctx context.Context) context.Context {
	if commonName(ctx) != tlsutil.ServingName {
		return ctx
	}
	return withMetadata(ctx, gatewayMark, "*/*")
}

// commonName returns the name in the caller's certificate.
func commonName(ctx context.Context) string {
	caller, known := peer.FromContext(ctx)
	if !known {
		return ""
	}
	connection, secure := caller.AuthInfo.(credentials.TLSInfo)
	if !secure || len(connection.State.PeerCertificates) == 0 {
		return ""
	}
	return connection.State.PeerCertificates[0].Subject.CommonName
}

// voidOldToken has etcd refuse a login token from before a recovery at once.
//
// A simple token ends in the raft index of its login, and etcd waits until it has
// applied that far before it judges the token (isValidSimpleToken in auth/simple_token.go).
// A recovery starts the index near zero, so the call would hang, and the client would
// never learn to log in again.
func voidOldToken(ctx context.Context, server *etcdserver.EtcdServer) (context.Context, error) {
	index, isSimple := loginIndex(ctx)
	if !isSimple || index <= server.AppliedIndex() {
		return ctx, nil
	}
	// The client may just have logged in at a member that is further on. After this
	// read, this member has applied every login that the cluster has ever answered.
	if err := server.LinearizableReadNotify(ctx); err != nil {
		return nil, status.Error(codes.Unavailable,
			"etcd-supervisor: this member cannot check the auth token now: "+err.Error())
	}
	if index <= server.AppliedIndex() {
		return ctx, nil
	}
	// etcd itself refuses this token, in the way that clients know from each kind of call.
	return withMetadata(ctx, rpctypes.TokenFieldNameGRPC, "void.0"), nil
}

// loginIndex returns the raft index in the call's token, if that is a simple one.
// It looks where etcd does, and in the same order.
func loginIndex(ctx context.Context) (index uint64, isSimple bool) {
	tokens := metadata.ValueFromIncomingContext(ctx, rpctypes.TokenFieldNameGRPC)
	if len(tokens) == 0 {
		tokens = metadata.ValueFromIncomingContext(ctx, rpctypes.TokenFieldNameSwagger)
	}
	if len(tokens) == 0 {
		return 0, false
	}
	// A JWT has two dots, so what follows its first is no number.
	_, suffix, _ := strings.Cut(tokens[0], ".")
	index, err := strconv.ParseUint(suffix, 10, 64)
	return index, err == nil
}

func withMetadata(ctx context.Context, key, value string) context.Context {
	pairs, found := metadata.FromIncomingContext(ctx)
	if !found {
		pairs = metadata.MD{}
	}
	pairs.Set(key, value)
	return metadata.NewIncomingContext(ctx, pairs)
}

// correctedStream is a stream with the context from correctLogin.
type correctedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s correctedStream) Context() context.Context { return s.ctx }

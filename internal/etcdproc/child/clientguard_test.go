package child

import (
	"context"
	"io"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestAClientsDefragmentationIsReported(t *testing.T) {
	guard := clientGuard{reporter: newReporter(io.Discard)}
	call := func(method string, during func()) {
		info := &grpc.UnaryServerInfo{FullMethod: method}
		_, err := guard.unary(t.Context(), nil, info, func(context.Context, any) (any, error) {
			during()
			return struct{}{}, nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	want := func(reported bool) {
		t.Helper()
		if guard.reporter.status.Defragmenting != reported {
			t.Errorf("want Defragmenting to be %t", reported)
		}
	}
	call(pb.KV_Range_FullMethodName, func() { want(false) })
	call(pb.Maintenance_Defragment_FullMethodName, func() {
		call(pb.Maintenance_Defragment_FullMethodName, func() { want(true) })
		want(true)
	})
	want(false)
}

// The list of calls comes from etcd, so that a new one cannot go unnoticed.
func TestClientsMayOnlyListTheMembers(t *testing.T) {
	guard := clientGuard{reporter: newReporter(io.Discard)}
	for _, method := range pb.Cluster_ServiceDesc.Methods {
		reached := false
		info := &grpc.UnaryServerInfo{FullMethod: "/" + pb.Cluster_ServiceDesc.ServiceName + "/" + method.MethodName}
		_, err := guard.unary(t.Context(), nil, info, func(context.Context, any) (any, error) {
			reached = true
			return struct{}{}, nil
		})
		if reached != (method.MethodName == "MemberList") {
			t.Errorf("%s: reached is %t", method.MethodName, reached)
		}
		advised := status.Code(err) == codes.FailedPrecondition && strings.Contains(err.Error(), "`supervisor ")
		if !reached && !advised {
			t.Errorf("%s: the refusal is %v", method.MethodName, err)
		}
	}
	if inside := guard.gate.inside.Load(); inside != 0 {
		t.Errorf("%d requests never left the gate", inside)
	}
}

func TestARequestThatEndsAtTheClosedGateNeverReachesEtcd(t *testing.T) {
	var guard clientGuard
	guard.gate.close()
	info := &grpc.UnaryServerInfo{FullMethod: pb.KV_Put_FullMethodName}
	if _, err := guard.unary(within(t, 0), nil, info, nil); status.Code(err) != codes.DeadlineExceeded {
		t.Errorf("got %v", err)
	}
}

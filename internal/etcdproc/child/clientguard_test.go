package child

import (
	"context"
	"io"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

func TestAClientsDefragmentationIsReported(t *testing.T) {
	guard := clientGuard{reporter: newReporter(io.Discard)}
	call := func(method string, during func()) {
		_, err := guard.unary(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: method}, func(context.Context, any) (any, error) {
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

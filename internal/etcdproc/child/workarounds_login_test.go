package child

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/auth"

	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// enableAuth makes root, and the user that the serving certificate names, users with every right.
func (s *testServer) enableAuth() {
	ctx := s.t.Context()
	_, err := s.server.RoleAdd(ctx, &pb.AuthRoleAddRequest{Name: "root"})
	must(s.t, err)
	for _, user := range []string{"root", tlsutil.ServingName} {
		_, err = s.server.UserAdd(ctx, &pb.AuthUserAddRequest{Name: user, Options: &authpb.UserAddOptions{NoPassword: true}})
		must(s.t, err)
		_, err = s.server.UserGrantRole(ctx, &pb.AuthUserGrantRoleRequest{User: user, Role: "root"})
		must(s.t, err)
	}
	_, err = s.server.AuthEnable(ctx, &pb.AuthEnableRequest{})
	must(s.t, err)
}

func TestTheGatewayActsAsTheServingCertificate(t *testing.T) {
	// This client names no user, and sends no Accept header.
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: clientTLS(t), DisableKeepAlives: true}}
	read := func(s *testServer) (int, string) {
		s.enableAuth()
		resp, err := client.Post(s.spec.ClientURL+"/v3/kv/range", "application/json", strings.NewReader(`{"key":"YQ=="}`))
		must(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		must(t, err)
		return resp.StatusCode, string(body)
	}
	if code, body := read(startSoleVoter(t)); code != http.StatusOK {
		t.Errorf("etcd itself answers %d %s, so markGatewayCall may not be needed", code, body)
	}
	if code, body := read(startSoleVoter(t, guarded)); !strings.Contains(body, "user name is empty") {
		t.Errorf("behind the guard, etcd answers %d %s", code, body)
	}
}

func TestEtcdHangsOnATokenFromALaterIndex(t *testing.T) {
	s := startSoleVoter(t)
	s.enableAuth()
	withOldToken := func(ctx context.Context) context.Context {
		return withMetadata(ctx, rpctypes.TokenFieldNameGRPC, "abcdefghijklmnop.1000000")
	}
	ctx := withOldToken(within(t, aMoment))
	if _, err := s.server.AuthInfoFromCtx(ctx); ctx.Err() == nil {
		t.Fatalf("etcd answers %v without waiting, so voidOldToken is not needed", err)
	}

	ctx, err := correctLogin(withOldToken(within(t, time.Minute)), s.server)
	must(t, err)
	if _, err := s.server.AuthInfoFromCtx(ctx); !errors.Is(err, auth.ErrInvalidAuthToken) || ctx.Err() != nil {
		t.Errorf("the corrected call gives %v, and its context %v", err, ctx.Err())
	}
}

func TestOnlyASimpleTokenHasALoginIndex(t *testing.T) {
	for token, want := range map[string]uint64{"abc.42": 42, "header.claims.signature": 0, "a.1.2": 0, "abc": 0, "": 0} {
		for _, field := range []string{rpctypes.TokenFieldNameGRPC, rpctypes.TokenFieldNameSwagger} {
			index, isSimple := loginIndex(withMetadata(t.Context(), field, token))
			if index != want || isSimple != (want != 0) {
				t.Errorf("%s: %q gives %d, %t", field, token, index, isSimple)
			}
		}
	}
}

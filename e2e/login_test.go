package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/metadata"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

const (
	password = "open-sesame"
	// readKey is the body of a read of the key "k" through the JSON gateway.
	readKey = `{"key":"aw=="}`
)

// addUser makes an etcd user who may use all keys.
func (n *node) addUser(name string) {
	n.Helper()
	client := n.etcd()
	must(client.RoleAdd(n.Context(), name))
	must(client.RoleGrantPermission(n.Context(), name, "\x00", "\x00", clientv3.PermissionType(clientv3.PermReadWrite)))
	must(client.UserAdd(n.Context(), name, password))
	must(client.UserGrantRole(n.Context(), name, name))
}

// gateway is a client of etcd's JSON gateway. It sends no Accept header by itself.
type gateway struct {
	port     *node
	withCert func(*http.Request, *tls.Config)
}

func (n *node) gateway(portOffset int, files tlsutil.Files) gateway {
	port := n.add("gateway")
	port.Port = n.Port + portOffset
	return gateway{port, n.withCert(files.Cert, files.Key)}
}

func (g gateway) post(path, body string, header http.Header) response {
	g.port.Helper()
	resp, err := g.port.request(http.MethodPost, path, body, func(r *http.Request, config *tls.Config) {
		r.Header = header
		g.withCert(r, config)
	})
	g.port.must(err)
	return resp
}

func (g gateway) login(user string) (token string) {
	g.port.Helper()
	resp := g.post("/v3/auth/authenticate", fmt.Sprintf(`{"name":%q,"password":%q}`, user, password), http.Header{})
	return decode[struct{ Token string }](g.port.site, resp.body).Token
}

func TestPasswordsThroughTheGateway(t *testing.T) {
	s := newSite(t)
	a := s.alone()
	a.addUser("app")
	a.addUser(tlsutil.ServingName)
	a.enableAuth()
	named := a.gateway(1, a.issue("app", tlsutil.RoleClient))
	s.must(containsAll(named.post("/v3/kv/range", readKey, http.Header{}).body, "CommonName"))

	files := a.issue("app", tlsutil.RoleClient, "--no-common-name")
	app := a.gateway(1, files)
	loggedIn := http.Header{"Authorization": {app.login("app")}}
	s.must(containsAll(app.post("/v3/kv/range", readKey, loggedIn).body, "revision"))
	s.want(a.cli("cert", "list"), 0, "app")
	a.waitLog(`"action":"issue-certificate"`, `"target":"app"`)

	for _, header := range []http.Header{{}, {"Accept": {"*/*"}}, {"Accept": {""}}, {"Connection": {"Accept"}}} {
		s.must(containsAll(app.post("/v3/kv/range", readKey, header).body, "user name is empty"))
		s.must(containsAll(app.post("/v3/maintenance/snapshot", "{}", header).body, "user name is empty"))
	}
	if _, err := s.etcdWith(files, a.ClientURL()).Get(s.briefly(), "k"); !errors.Is(err, rpctypes.ErrPermissionDenied) {
		t.Errorf("without a password, gRPC answers %v", err)
	}
}

func TestOldLoginIsRefusedAfterARecovery(t *testing.T) {
	s := newSite(t)
	a := s.alone().fill(200)
	a.addUser("app")
	a.enableAuth()
	files := a.issue("app", tlsutil.RoleClient, "--no-common-name")
	app := a.gateway(1, files)
	old := app.login("app")
	a.restore(a.save())

	for _, value := range []string{old, "Bearer " + old} {
		oldLogin := http.Header{"Authorization": {value}}
		s.must(containsAll(app.post("/v3/kv/range", readKey, oldLogin).body, "invalid auth token"))
	}
	ctx := metadata.AppendToOutgoingContext(s.briefly(), rpctypes.TokenFieldNameGRPC, old)
	watch := must(pb.NewWatchClient(s.etcdWith(files, a.ClientURL()).ActiveConnection()).Watch(ctx))
	create := &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{Key: []byte("k")}}
	s.must(watch.Send(&pb.WatchRequest{RequestUnion: create}))
	s.must(containsAll(must(watch.Recv()).GetCancelReason(), "invalid auth token"))

	newLogin := http.Header{"Authorization": {app.login("app")}}
	s.must(containsAll(app.post("/v3/kv/range", readKey, newLogin).body, "revision"))
}

func TestHTTPOnAPortOfItsOwn(t *testing.T) {
	s := newSite(t)
	a := s.founder()
	const httpOffset = 3
	address := fmt.Sprint(a.IP, ":", a.Port+httpOffset)
	s.want(a.cli("config", "check", "--etcd-arg", "listen-client-http-urls=http://"+address), 78, "https URLs only")
	s.want(a.cli("config", "check", "--etcd-arg", "listen-client-http-urls=https://0.0.0.0:2379"), 78, "a port of its own")

	a.Args = append(a.Args, "--etcd-arg", "listen-client-http-urls=https://"+address)
	squatter := must(new(net.ListenConfig).Listen(s.Context(), "tcp", address))
	a.start().waitFailure(problem.PortInUse, address, "listen-client-http-urls")
	s.must(squatter.Close())
	wantKeys(0, a.waitVoter())

	app := a.gateway(httpOffset, a.issue("app", tlsutil.RoleClient))
	s.must(containsAll(app.post("/v3/kv/range", readKey, http.Header{}).body, "revision"))
	if a.opens(1, app.withCert) || a.opens(httpOffset, nil) {
		t.Error("HTTP is served on the gRPC port, or without a certificate")
	}
	// Membership changes are refused through the gateway too.
	s.must(containsAll(app.post("/v3/cluster/member/remove", `{"ID":1}`, http.Header{}).body, "supervisor member remove"))
}

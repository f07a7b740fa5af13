//go:build system

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// nobody is the user of the databases, since PostgreSQL does not run as root.
const nobody = 65534

// patroniSettings has the etcd3 section and the failsafe mode that the docs give.
// Its loop is ten times as fast as the default, and its limits are shorter.
const patroniSettings = `
scope: shop
name: %[1]s
restapi: {listen: "%[2]s:%[3]d", connect_address: "%[2]s:%[3]d"}
etcd3:
  hosts: %[5]s
  use_proxies: true
  protocol: https
  cacert: %[6]s/ca.crt
  cert: %[6]s/patroni.crt
  key: %[6]s/patroni.key
  username: patroni
  password: %[7]s
bootstrap:
  dcs: {failsafe_mode: true, ttl: 20, loop_wait: 1, retry_timeout: 8}
  pg_hba: [host all all 127.0.0.0/8 trust, host replication all 127.0.0.0/8 trust]
postgresql:
  listen: "%[2]s:%[4]d"
  connect_address: "%[2]s:%[4]d"
  data_dir: %[6]s/data
  pgpass: %[6]s/pgpass
  bin_dir: %[8]s
  parameters: {unix_socket_directories: "", fsync: "off"}
  authentication: {superuser: {username: postgres}, replication: {username: replicator}}
`

func postgresBin() string {
	return filepath.Join(os.Getenv("SUPERVISOR_TEST_CACHE"), "debs/usr/lib/postgresql/15/bin")
}

// patroni is one real Patroni with its PostgreSQL. Its node gives it ports and a log.
type patroni struct {
	*node
	home    string
	process *exec.Cmd
}

func (s *site) newPatroni(name string, files tlsutil.Files, nodes []*node) *patroni {
	// The test's own directory is closed to other users.
	p := &patroni{node: s.add(name), home: must(os.MkdirTemp("", "patroni-"))}
	s.Cleanup(func() {
		p.shutDown()
		_ = os.RemoveAll(p.home)
	})
	var hosts []string
	for _, n := range nodes {
		hosts = append(hosts, strings.TrimPrefix(n.ClientURL(), "https://"))
	}
	s.write(p.settings(), fmt.Sprintf(patroniSettings,
		name, p.IP, p.Port, p.Port+1, strings.Join(hosts, ","), p.home, password, postgresBin()))
	s.sh("cp %s %s %s %[4]s; chown -R %[5]d %[4]s", files.CA, files.Cert, files.Key, p.home, nobody)
	return p
}

func (p *patroni) settings() string { return filepath.Join(p.home, "patroni.yml") }

func (p *patroni) launch() *patroni {
	p.Helper()
	p.process = exec.Command("patroni", p.settings())
	p.process.Dir = p.home
	p.process.Env = []string{"PATH=/usr/bin:/bin", "LC_ALL=C.UTF-8"}
	p.process.Stdout = p.Log
	p.process.Stderr = p.Log
	p.process.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	p.must(p.process.Start())
	return p
}

// shutDown stops Patroni, which stops its PostgreSQL.
func (p *patroni) shutDown() {
	if p.process == nil {
		return
	}
	process := p.process.Process
	deadline := time.AfterFunc(patience, func() { _ = process.Kill() })
	defer deadline.Stop()
	_ = process.Signal(syscall.SIGTERM)
	_ = p.process.Wait()
	p.process = nil
}

// waitRole waits until Patroni has read etcd after this call began, and has the
// role of one of its health checks: "primary" or "replica".
func (p *patroni) waitRole(role string) {
	p.Helper()
	began := time.Now().Unix()
	p.eventually(p.Name+" to be the "+role, func() error {
		url := fmt.Sprintf("http://%s:%d/%s", p.IP, p.Port, role)
		request := must(http.NewRequestWithContext(p.briefly(), http.MethodGet, url, http.NoBody))
		resp, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body := string(must(io.ReadAll(resp.Body)))
		state := decode[struct {
			SawEtcdAt int64 `json:"dcs_last_seen"`
		}](p.site, body)
		if resp.StatusCode != http.StatusOK || state.SawEtcdAt <= began {
			return errors.New(body)
		}
		return nil
	})
}

func (p *patroni) sql(statement string) result {
	p.Helper()
	return p.execute(exec.CommandContext(p.briefly(), filepath.Join(postgresBin(), "psql"),
		"-XAt", "-h", p.IP, "-p", fmt.Sprint(p.Port+1), "-U", "postgres", "-c", statement))
}

// shop is a primary and a replica, and the rows that were committed.
type shop struct {
	primary, replica *patroni
	rows             int
}

// wantWorking checks that both have their roles, and that a new row joins all
// earlier ones on the replica.
func (d *shop) wantWorking() {
	d.primary.Helper()
	d.primary.waitRole("primary")
	d.replica.waitRole("replica")
	d.commit()
	d.replica.eventually("the rows on the replica", func() error {
		if r := d.replica.sql("select count(*) from orders"); r.stdout != fmt.Sprintln(d.rows) {
			return fmt.Errorf("it has %q of %d rows: %s", r.stdout, d.rows, r.stderr)
		}
		return nil
	})
}

// wantSamePrimary checks that the replica never took over, and that the primary stepped
// down for one cause only: this release of Patroni does not log in again when it is the
// renewal of its lease that meets an old token. Timing decides whether that happens.
func (d *shop) wantSamePrimary() {
	d.primary.Helper()
	if d.replica.countLog("promot") > 0 {
		d.primary.Fatal("the replica has promoted itself")
	}
	// Patroni writes this in lower case when it has lost the lock, or cannot reach etcd.
	if d.primary.countLog("demoting self because") > 0 {
		d.primary.Fatal("the primary stepped down for another cause than a refused renewal")
	}
	demotions := d.primary.countLog("Demoting self")
	refusedRenewals := d.primary.countLog("etcd3.Unknown:", "invalid auth token")
	if demotions > refusedRenewals {
		d.primary.Fatalf("the primary stepped down %d times, after %d refused renewals", demotions, refusedRenewals)
	}
}

func (d *shop) commit() {
	d.primary.Helper()
	d.primary.want(d.primary.sql("insert into orders default values"), 0)
	d.rows++
}

func TestSystemPatroni(t *testing.T) {
	s := newSite(t)
	nodes := s.formEqual(3, 200)
	a := nodes[0]
	b := nodes[1]
	c := nodes[2]
	client := a.etcd()
	must(client.RoleAdd(s.briefly(), "patroni"))
	must(client.RoleGrantPermission(s.briefly(), "patroni", "/service/", clientv3.GetPrefixRangeEnd("/service/"),
		clientv3.PermissionType(clientv3.PermReadWrite)))
	must(client.UserAdd(s.briefly(), "patroni", password))
	must(client.UserGrantRole(s.briefly(), "patroni", "patroni"))
	a.enableAuth()
	files := a.issue("patroni", tlsutil.RoleClient, "--no-common-name")

	first := s.newPatroni("first", files, nodes).launch()
	first.waitRole("primary")
	s.want(first.sql("create table orders (id serial)"), 0)
	second := s.newPatroni("second", files, nodes).launch()
	db := &shop{primary: first, replica: second}
	db.wantWorking()

	for _, n := range nodes {
		n.restartOn(binary)
		db.wantWorking()
	}
	s.waitFormed(a.wipe().start(), b, c)
	db.wantWorking()

	// The recovered cluster's raft index is below that in Patroni's login token.
	killAll(b, c)
	a.waitFailure(problem.NoQuorum)
	recovered := a.forceQuorum()
	db.wantWorking()
	startAll(b, c)
	s.waitSuccessor(recovered, nodes...)
	db.wantWorking()
	db.wantSamePrimary()

	// The snapshot has the lock of a primary that is a stale replica when it is restored.
	snapshot := a.save()
	switchover := exec.Command("patronictl", "-c", first.settings(), "switchover", "--force", "--candidate", second.Name)
	s.want(s.execute(switchover), 0)
	db.primary, db.replica = second, first
	db.wantWorking()
	db.replica.shutDown()
	db.commit()
	s.waitSuccessor(a.restore(snapshot, "--drop-leases"), nodes...)
	db.primary.waitRole("primary")
	db.replica.launch()
	db.wantWorking()
}

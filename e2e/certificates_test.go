package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/testhook"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// repeat calls do again and again, until stop is called. stop fails the test if any
// call has failed, or if none was made.
func (s *site) repeat(pause time.Duration, do func(context.Context) error) (stop func()) {
	var stopped atomic.Bool
	var done sync.WaitGroup
	var calls int
	var err error
	done.Go(func() {
		for ; err == nil && !stopped.Load(); time.Sleep(pause) {
			ctx, cancel := context.WithTimeout(s.Context(), patience)
			err, calls = do(ctx), calls+1
			cancel()
		}
	})
	return func() {
		s.Helper()
		stopped.Store(true)
		done.Wait()
		if err != nil || calls == 0 {
			s.Errorf("call %d failed: %v", calls, err)
		}
	}
}

// load keeps writing through each node, over connections that last.
func (s *site) load(nodes ...*node) (stop func()) {
	var stops []func()
	for _, n := range nodes {
		client := n.etcd()
		stops = append(stops, s.repeat(2*time.Millisecond, func(ctx context.Context) error {
			_, err := client.Put(ctx, "/load/"+n.Name, "x")
			return err
		}))
	}
	return func() {
		s.Helper()
		for _, stop := range stops {
			stop()
		}
	}
}

func (s *site) leaf(files tlsutil.Files) *x509.Certificate {
	s.Helper()
	pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	s.must(err)
	return pair.Leaf
}

// waitRenewals waits until the node's certificates were issued after a time.
func (n *node) waitRenewals(after time.Time, lifetime time.Duration) {
	n.Helper()
	leaves := []tlsutil.Files{tlsutil.ServingFiles(n.Dir), tlsutil.PeerFiles(n.Dir), tlsutil.ClientFiles(n.Dir)}
	for _, files := range leaves {
		n.eventually("a renewal", func() error {
			if !n.leaf(files).NotAfter.After(after.Add(lifetime)) {
				return errors.New(files.Cert + " is older")
			}
			return nil
		})
	}
}

const shortLife = 20 * time.Second

func TestCertificatesRenewUnderLoad(t *testing.T) {
	s := newSite(t)
	nodes := s.formEqual(3, 0, "--node-cert-lifetime", shortLife.String())
	// The fourth has no quorum all along, and the fifth is switched off.
	pair := s.form(2, 0, "--node-cert-lifetime", shortLife.String())
	stranded, off := pair[0], pair[1].stop()
	began, stopLoad := time.Now(), s.load(nodes...)
	// An application that connects again each time, with the files as they are.
	stopReading := s.repeat(200*time.Millisecond, func(ctx context.Context) error {
		for _, n := range nodes {
			files := tlsutil.ClientFiles(n.Dir)
			pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
			if err != nil {
				return err
			}
			config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
			config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(files.CA)))
			client := must(clientv3.New(clientv3.Config{Endpoints: []string{n.ClientURL()}, TLS: config}))
			_, err = client.Get(ctx, "/load/a")
			err = errors.Join(err, client.Close())
			if err != nil {
				return err
			}
		}
		return nil
	})
	for _, n := range append(nodes, stranded) {
		n.waitRenewals(began.Add(2*shortLife), shortLife)
	}
	stopReading()
	stopLoad()
	for _, n := range nodes {
		if n.countLog(`"level":"error"`)+n.countLog("etcd stopped")+n.countLog("MemberUnreachable") > 0 {
			t.Errorf("%s was disturbed", n.Name)
		}
	}
	// New raft connections use the renewed certificates.
	s.waitFormed(nodes[0].stop().start(), nodes[1], nodes[2])

	if s.leaf(tlsutil.PeerFiles(off.Dir)).NotAfter.After(time.Now()) {
		t.Fatal("the node that was switched off has not expired")
	}
	s.waitFormed(stranded, off.start())
	wantKeys(0, off)
}

func TestClusterSwitchedOffPastExpiryStarts(t *testing.T) {
	s := newSite(t)
	nodes := s.formEqual(3, 10)
	stopAll(nodes...)
	// etcd has the real clock, so the certificates are made in the past instead.
	for _, n := range nodes {
		authority := must(tlsutil.LoadAuthority(n.Dir))
		for files, ca := range map[tlsutil.Files]*tlsutil.CA{
			tlsutil.ServingFiles(n.Dir): authority.Serving,
			tlsutil.PeerFiles(n.Dir):    authority.Peer,
			tlsutil.ClientFiles(n.Dir):  authority.Serving,
		} {
			old := s.leaf(files)
			leaf := tlsutil.Leaf{
				CertFile: files.Cert,
				KeyFile:  files.Key,
				Name:     old.Subject.CommonName,
				Role:     tlsutil.RoleOf(old),
				Hosts:    old.DNSNames,
				Lifetime: 8760 * time.Hour,
			}
			for _, ip := range old.IPAddresses {
				leaf.Hosts = append(leaf.Hosts, ip.String())
			}
			// The last node's clock was ahead, so its certificates are not valid yet.
			when := map[bool]int{false: -2, true: 2}[n == nodes[2]]
			s.must(must(ca.Obtain(leaf, time.Now().AddDate(when, 0, 0))).Store())
		}
	}
	startAll(nodes...)
	s.waitFormed(nodes...)
	wantKeys(10, nodes...)
}

func TestCertificateExpiring(t *testing.T) {
	s := newSite(t)
	a := s.alone()
	a.issue("far", tlsutil.RoleClient, "--lifetime", "750h")
	a.issue("near", tlsutil.RoleClient, "--lifetime", "168h")
	a.issue("retired", tlsutil.RoleMonitor, "--lifetime", "160h")
	a.waitInfo("no problem", func(info api.Info) bool { return len(info.Problems) == 0 })
	later := testhook.EnvClock + "=150h"
	a.stop().startWith(later).waitVoter()
	const renew = "cert issue near --role client --lifetime 168h0m0s --out"
	if info := a.waitProblem(problem.CertificateExpiring, "near expires", renew); len(info.Problems) != 2 {
		t.Fatal("the problems are", info.Problems)
	}
	s.want(a.cli("status"), 0, "retired expires")
	renewArgs := append(strings.Fields(renew), filepath.Join(s.root, "certs"))
	s.want(s.execute(a.command([]string{later}, renewArgs...)), 0, "wrote")
	s.want(a.cli("cert", "forget", "retired", "--output", "json"), 0, `"changed": true`)
	s.want(a.cli("cert", "forget", "retired", "--output", "json"), 0, `"changed": false`)
	a.waitInfo("no problem", func(info api.Info) bool { return len(info.Problems) == 0 })
	a.stop().startWith(testhook.EnvClock+"=800h").waitProblem(problem.CertificateExpiring, "far expired")
}

func TestALostKeyIsNeverBesideItsOldCertificate(t *testing.T) {
	s := newSite(t)
	a := s.alone().stop()
	files := tlsutil.ClientFiles(a.Dir)
	s.must(os.Remove(files.Key))
	a.startWith(testhook.EnvCrash + "=write:client.key:after#1").waitExit()
	if _, err := tls.LoadX509KeyPair(files.Cert, files.Key); !errors.Is(err, os.ErrNotExist) {
		t.Fatal("between the two writes, an application gets", err)
	}
	wantKeys(0, a.start().waitVoter())
}

func TestUnsetClock(t *testing.T) {
	s := newSite(t)
	clock := filepath.Join(s.root, "clock")
	unset := func() string {
		s.write(clock, fmt.Sprint(time.Until(time.Unix(86400, 0))))
		return testhook.EnvClock + "=" + clock
	}
	nodes := s.defineEqual(1)
	a := nodes[0].startWith(unset())
	a.waitFailure(problem.ClockSkew, "has not been set", "1970-01-02")
	if a.countLog("issue-certificates") > 0 || fingerprint(a.Dir.PKI("")) != "" {
		t.Fatal("a founder made certificates")
	}
	s.must(os.Remove(clock))
	a.waitVoter().fill(5)

	b := s.joiner("b", a).start()
	s.waitFormed(a, b)
	before := fingerprint(b.stop().Dir.PKI("")) + fingerprint(b.Dir.TLS(""))
	env := unset()
	b.startWith(env).waitFailure(problem.ClockSkew, "has not been set")
	issue := b.command([]string{env}, "cert", "issue", "app", "--role", "client", "--out", s.root)
	s.want(s.execute(issue), 1, "has not been set")
	if fingerprint(b.Dir.PKI(""))+fingerprint(b.Dir.TLS("")) != before || b.ChildPID() != 0 {
		t.Fatal("a member issued certificates, or started etcd")
	}
	s.must(os.Remove(clock))
	s.waitFormed(a, b)
	wantKeys(5, a, b)
}

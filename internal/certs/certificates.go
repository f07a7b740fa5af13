// Package certs renews this node's certificates, and warns before any certificate ends.
// Package upkeep does the chores that keep a cluster fit while it runs. Every
// node renews its own certificates. The leader alone frees space and tends the
// alarms, one chore at a time, each decided on figures that the members have just
// given.
package certs

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// Certificates renews the node's certificates and derives damaged files again.
// It needs no quorum and no restart: every member holds the CA keys, and etcd
// reads its certificate at each handshake.
type Certificates struct {
	Keys     *tlsutil.Keyring
	Lifetime time.Duration
	Dir      datadir.Dir
	problem  atomic.Pointer[problem.Problem]
	expiring atomic.Pointer[[]problem.Problem]
}

// warnAhead returns how long before its end a certificate is warned of. That is
// long, since an application notices only at its next reconnect. But `cert issue`
// renews only in the last third of a lifetime, so the warning comes after that:
// its hint then works, and a timer that renews in time never sets it off.
func warnAhead(lifetime time.Duration) time.Duration { return min(lifetime/4, 30*24*time.Hour) }

// Run works until ctx ends.
func (c *Certificates) Run(ctx context.Context) {
	for {
		c.Review()
		// Renewal falls due with a third of the lifetime left.
		wait := min(c.Lifetime/20, 10*time.Second)
		if problem.OfUnsetClock(clock.Now()) != nil {
			wait = time.Second
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		var trouble *problem.Problem
		if err := c.Keys.Refresh(); err != nil {
			trouble = datadir.Explain("write this node's certificates", err)
		}
		c.problem.Store(trouble)
	}
}

// Review looks for certificates from `cert issue` that are about to expire.
func (c *Certificates) Review() {
	var expiring []problem.Problem
	for _, cert := range tlsutil.List(c.Dir) {
		if p := expiryProblem(cert, clock.Now()); p != nil {
			expiring = append(expiring, *p)
		}
	}
	c.expiring.Store(&expiring)
}

func expiryProblem(cert tlsutil.Listed, now time.Time) *problem.Problem {
	left := cert.NotAfter.Sub(now)
	if cert.Kind != tlsutil.KindIssued || left > warnAhead(cert.Lifetime) {
		return nil
	}
	verb := "expires"
	if left < 0 {
		verb = "expired"
	}
	renew := fmt.Sprintf("supervisor cert issue %s --role %s", cert.Name, cert.Role)
	if cert.Lifetime != tlsutil.DefaultLifetime {
		// Without the flag, following the hint would make it valid for a year.
		renew += " --lifetime " + cert.Lifetime.String()
	}
	if cert.NoCommonName {
		renew += " --no-common-name"
	}
	p := problem.New(problem.CertificateExpiring, "the certificate %s %s at %s", cert.Name, verb, cert.NotAfter.UTC().Format(time.RFC3339)).
		Hintf("run `%s --out DIR` here again; if it is no longer used, `supervisor cert forget %s`", renew, cert.Name)
	p.Certificate = cert.Name
	return p
}

// Problems returns the expiring certificates, and why the latest renewal failed.
func (c *Certificates) Problems() (problems []problem.Problem) {
	if expiring := c.expiring.Load(); expiring != nil {
		problems = slices.Clone(*expiring)
	}
	if p := c.problem.Load(); p != nil {
		problems = append(problems, *p)
	}
	return problems
}

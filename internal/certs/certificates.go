package certs

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/etcdsupervisor/etcd-supervisor/internal/clock"
	"github.com/etcdsupervisor/etcd-supervisor/internal/datadir"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
	"github.com/etcdsupervisor/etcd-supervisor/internal/tlsutil"
)

// Certificates is the loop that renews the node's certificates and warns about expiring ones.
type Certificates struct {
	Keys *tlsutil.Keyring
	// Lifetime is how long the node's own certificates are valid.
	Lifetime time.Duration
	Dir      datadir.Dir

	renewalFailure atomic.Pointer[problem.Problem]
	warnings       atomic.Pointer[[]problem.Problem]
}

// Run reviews and renews until ctx ends.
func (c *Certificates) Run(ctx context.Context) {
	for {
		c.Review()
		select {
		case <-time.After(untilNextRenewal(c.Lifetime, clock.Now())):
		case <-ctx.Done():
			return
		}
		c.renew()
	}
}

func (c *Certificates) renew() {
	if err := c.Keys.Refresh(); err != nil {
		c.renewalFailure.Store(datadir.Explain("write this node's certificates", err))
		return
	}
	c.renewalFailure.Store(nil)
}

// Review brings the warnings about expiring certificates up to date. Besides the loop, the API calls
// it when a certificate was issued or forgotten, so that its warning ends at once.
func (c *Certificates) Review() {
	now := clock.Now()
	var warnings []problem.Problem
	for _, listed := range tlsutil.List(c.Dir) {
		if warning := expiryWarning(observe(listed), now); warning != nil {
			warnings = append(warnings, *warning)
		}
	}
	c.warnings.Store(&warnings)
}

func observe(listed tlsutil.Listed) certificate {
	return certificate{
		name:               listed.Name,
		notAfter:           listed.NotAfter,
		lifetime:           listed.Lifetime,
		issuedByCommand:    listed.Kind == tlsutil.KindIssued,
		role:               string(listed.Role),
		hasDefaultLifetime: listed.Lifetime == tlsutil.DefaultLifetime,
		noCommonName:       listed.NoCommonName,
	}
}

// Problems returns the warnings about expiring certificates, and why the latest renewal failed.
func (c *Certificates) Problems() []problem.Problem {
	var problems []problem.Problem
	if warnings := c.warnings.Load(); warnings != nil {
		problems = slices.Clone(*warnings)
	}
	if failure := c.renewalFailure.Load(); failure != nil {
		problems = append(problems, *failure)
	}
	return problems
}

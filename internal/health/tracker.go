package health

import (
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

// Settle is how long a problem must last, or stay away, before the log says so.
// A healthy start or an election passes through several that last less.
const Settle = 2 * time.Second

// Tracker remembers when each problem began and what has been logged of it.
type Tracker struct {
	log zerolog.Logger
	// foundingWait is how much longer a healthy founding waits for servers.
	foundingWait time.Duration

	mu      sync.Mutex
	entries map[key]*entry
	// vanished were logged, and are no longer reported.
	vanished map[key]*entry
	// notServing is when the node was last seen not to serve.
	notServing time.Time
}

type key struct {
	reason  problem.Reason
	subject string
}

type entry struct {
	since, seen time.Time
	// message is the current text, unchanged since steady.
	message string
	steady  time.Time
	logged  string
}

// NewTracker returns an empty Board.
func NewTracker(log zerolog.Logger, foundingWait time.Duration) *Tracker {
	return &Tracker{log: log, foundingWait: foundingWait, entries: map[key]*entry{}, vanished: map[key]*entry{}}
}

// Stamp fills in since when each problem has stood.
func (b *Tracker) Stamp(problems []problem.Problem, now time.Time) []problem.Problem {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, p := range problems {
		k := key{p.Reason, p.Subject()}
		if b.entries[k] == nil {
			b.entries[k] = &entry{since: now}
		}
		b.entries[k].seen = now
		problems[i].Since = b.entries[k].since.UTC().Truncate(time.Second)
	}
	return problems
}

// Update takes the current problems, and logs those that have appeared, changed
// or cleared. It must be called at least once a second.
func (b *Tracker) Update(f Facts, problems []problem.Problem, now time.Time) {
	b.Stamp(problems, now)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range problems {
		e := b.entries[key{p.Reason, p.Subject()}]
		if e.message != p.Message {
			e.message, e.steady = p.Message, now
		}
		due := now.Sub(e.steady) >= Settle || e.logged == "" && (now.Sub(e.since) >= Settle || p.Reason.Delay() == problem.AtOnce)
		if p.Reason.Delay() == problem.AfterFounding && now.Sub(e.since) < Settle+b.foundingWait {
			due = false
		}
		if e.logged == p.Message || !due {
			continue
		}
		e.logged = p.Message
		delete(b.vanished, key{p.Reason, p.Subject()})
		event := b.log.Warn()
		if p.Severity == problem.Critical {
			event = b.log.Error()
		}
		event.Str("reason", string(p.Reason))
		if p.Cause != "" {
			event.Str("cause", p.Cause)
		}
		if p.Hint != "" {
			event.Str("hint", p.Hint)
		}
		event.Msg(p.Message)
	}
	b.logResolved(f, now)
}

// logResolved is called with the lock held. A problem also vanishes when a worse one
// hides it: a node without quorum reports no single member. So only a node that has
// served for a while can say that one is over.
func (b *Tracker) logResolved(f Facts, now time.Time) {
	for k, e := range b.entries {
		if now.Sub(e.seen) < Settle {
			continue
		}
		delete(b.entries, k)
		if e.logged != "" {
			b.vanished[k] = e
		}
	}
	if !f.Serving() {
		b.notServing = now
	}
	if now.Sub(b.notServing) < Settle {
		return
	}
	for k, e := range b.vanished {
		if b.entries[k] != nil {
			continue
		}
		delete(b.vanished, k)
		b.log.Info().Str("cleared", string(k.reason)).Stringer("after", e.seen.Sub(e.since).Round(time.Second)).
			Str("was", e.logged).Msg("resolved: " + resolution(f, k))
	}
}

// resolution says what is true now that a problem is over.
func resolution(f Facts, k key) string {
	listed := slices.ContainsFunc(f.Self.Members, func(m cluster.Member) bool { return m.Name == k.subject })
	switch {
	case k.reason == problem.MemberUnreachable && listed:
		return k.subject + " is reachable again"
	case k.reason == problem.MemberUnreachable:
		return k.subject + " is no longer a member"
	case k.reason == problem.NoQuorum:
		return "this node has quorum again"
	}
	return string(k.reason) + " is no longer reported"
}

package health

import (
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/etcdsupervisor/etcd-supervisor/internal/cluster"
)

// Settle is how long a problem must last, or stay away, before the log says so.
// A healthy start or an election passes through several that last less.
const Settle = 2 * time.Second

// Board remembers when each problem began and what has been logged of it.
type Board struct {
	log zerolog.Logger
	// foundingWait is how much longer a healthy founding waits for servers.
	foundingWait time.Duration

	mu      sync.Mutex
	entries map[key]*entry
}

type key struct {
	reason  cluster.Reason
	subject string
}

type entry struct {
	since, seen time.Time
	// message is the current text, unchanged since steady.
	message string
	steady  time.Time
	logged  string
}

// NewBoard returns an empty Board.
func NewBoard(log zerolog.Logger, foundingWait time.Duration) *Board {
	return &Board{log: log, foundingWait: foundingWait, entries: map[key]*entry{}}
}

// Stamp fills in since when each problem has stood.
func (b *Board) Stamp(problems []cluster.Problem, now time.Time) []cluster.Problem {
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
func (b *Board) Update(problems []cluster.Problem, now time.Time) {
	b.Stamp(problems, now)
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range problems {
		e := b.entries[key{p.Reason, p.Subject()}]
		if e.message != p.Message {
			e.message, e.steady = p.Message, now
		}
		due := now.Sub(e.steady) >= Settle || e.logged == "" && (now.Sub(e.since) >= Settle || conclusive(p.Reason))
		if p.Reason == cluster.WaitingForServers && now.Sub(e.since) < Settle+b.foundingWait {
			due = false
		}
		if e.logged == p.Message || !due {
			continue
		}
		e.logged = p.Message
		event := b.log.Warn()
		if p.Severity == cluster.Critical {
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
	for k, e := range b.entries {
		if now.Sub(e.seen) < Settle {
			continue
		}
		if delete(b.entries, k); e.logged != "" {
			b.log.Info().Str("cleared", string(k.reason)).Stringer("after", e.seen.Sub(e.since).Round(time.Second)).Msg("no longer so: " + e.logged)
		}
	}
}

// conclusive reports whether a healthy node never passes through this reason.
func conclusive(reason cluster.Reason) bool {
	switch reason {
	case cluster.ServerUnreachable, cluster.WaitingForServers, cluster.ReachedSelf, cluster.CatchingUp, cluster.PeerUnreachable,
		cluster.EtcdStarting, cluster.EtcdFailed, cluster.NoQuorum, cluster.MemberUnreachable, cluster.DataDamaged, cluster.Superseded,
		cluster.CommandPending:
		return false
	}
	return true
}

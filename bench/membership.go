package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
)

// form measures the time from the start of a new cluster until every node takes a write.
func (b *bench) form() {
	for _, count := range []int{3, 5, 9} {
		b.inTurns(func(s *site) {
			nodes := s.define(count)
			s.timed(fmt.Sprintf("Form %d nodes", count), func() { s.found(nodes) })
		})
	}
}

// grow measures how long several nodes take to join one that runs.
func (b *bench) grow() {
	for _, count := range []int{3, 5} {
		b.inTurns(func(s *site) {
			first := s.running(1)[0]
			others := s.define(count - 1)
			s.timed(fmt.Sprintf("Grow one node to %d", count), func() { s.admit(first, others...) })
		})
	}
}

// join measures how long a second node takes to become a voter, by the size of the store.
func (b *bench) join() {
	stores := []struct {
		name string
		keys int
		size int
	}{
		{"10,000 keys", 10_000, 100},
		{"50 MB", 500, 100_000},
		{"500 MB", 5000, 100_000},
	}
	for _, store := range stores {
		sites := []*site{b.newSite(ours), b.newSite(plain)}
		for _, s := range sites {
			s.fill(s.running(1)[0], store.keys, store.size)
		}
		for run := range max(20, b.runs) {
			for _, s := range sites {
				if s.side == ours || run < min(5, b.runs) { // Most of plain etcd's joins stall.
					s.joinOnce("Join " + store.name)
				}
			}
		}
		for _, s := range sites {
			s.close()
		}
	}
}

func (s *site) fill(n *node, keys, size int) {
	client := s.client(n)
	value := strings.Repeat("x", size)
	var puts errgroup.Group
	puts.SetLimit(16)
	for i := range keys {
		puts.Go(func() error {
			_, err := client.Put(context.Background(), fmt.Sprint("/data/", i), value)
			return err
		})
	}
	check(puts.Wait())
}

// joinOnce leaves the cluster as it found it.
func (s *site) joinOnce(name string) {
	first := s.nodes[0]
	joiner := s.define(1)[0]
	s.timed(name, func() { s.admit(first, joiner) })
	if s.side == ours {
		peak := max(peakResidentMB(first.PID()), peakResidentMB(joiner.PID()))
		s.note(name+": peak of the two supervisors", "MB", peak)
		byRunbook(func(ctx context.Context) error {
			_, err := apiclient.New(first.Dir).Remove(ctx, joiner.Name, true)
			return err
		})
	} else {
		removeFromPlain(s.client(first), joiner)
	}
	joiner.Kill()
	erase(joiner)
}

// settled returns three nodes, the leader first, that etcd's strict check counts
// as healthy: it wants them connected for five seconds.
func (s *site) settled() []*node {
	nodes := s.running(3)
	if s.side == plain {
		time.Sleep(5 * time.Second)
	}
	return s.leaderFirst(nodes)
}

// wipe measures how long a follower with an empty disk takes to be a voter again.
func (b *bench) wipe() {
	b.inTurns(func(s *site) {
		nodes := s.settled()
		nodes[1].Kill()
		erase(nodes[1])
		s.timed("Wiped voter back", func() { s.admit(nodes[0], nodes[1]) })
	})
}

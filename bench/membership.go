package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api/apiclient"
)

func (b *bench) form() {
	for _, count := range []int{3, 5, 9} {
		b.inTurns(func(s *site) {
			nodes := s.define(count)
			s.timed(fmt.Sprintf("Form %d nodes", count), func() { s.found(nodes) })
		})
	}
}

func (b *bench) grow() {
	for _, count := range []int{3, 5} {
		b.inTurns(func(s *site) {
			first, others := s.running(1)[0], s.define(count-1)
			s.timed(fmt.Sprintf("Grow one node to %d", count), func() { s.admit(first, others...) })
		})
	}
}

func (b *bench) join() {
	for _, store := range []struct {
		name       string
		keys, size int
	}{{"10,000 keys", 10_000, 100}, {"50 MB", 500, 100_000}, {"500 MB", 5000, 100_000}} {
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
	client, value := s.client(n), strings.Repeat("x", size)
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
	first, joiner := s.nodes[0], s.define(1)[0]
	s.timed(name, func() { s.admit(first, joiner) })
	if s.side == ours {
		s.note(name+": peak of the two supervisors", "MB", max(memory(first.PID(), "VmHWM"), memory(joiner.PID(), "VmHWM")))
		byRunbook(func(ctx context.Context) error {
			_, err := apiclient.New(first.Dir).Remove(ctx, joiner.Name, true)
			return err
		})
	} else {
		s.dismiss(s.client(first), joiner)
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
	return s.leaderFirst(slices.Clone(nodes))
}

func (b *bench) wipe() {
	b.inTurns(func(s *site) {
		nodes := s.settled()
		nodes[1].Kill()
		erase(nodes[1])
		s.timed("Wiped voter back", func() { s.admit(nodes[0], nodes[1]) })
	})
}

func (b *bench) restart() {
	b.inTurns(func(s *site) {
		nodes := s.leaderFirst(slices.Clone(s.running(3)))
		follower := nodes[1]
		child := follower.ChildPID()
		s.timed("Kill a follower's etcd", func() {
			if s.side == ours {
				check(syscall.Kill(child, syscall.SIGKILL))
			} else {
				follower.Kill()
				s.start(follower)
			}
			s.writeThrough(follower)
		})
		for _, n := range nodes {
			n.Signal(syscall.SIGKILL)
		}
		time.Sleep(200 * time.Millisecond)
		s.timed("Restart all 3", func() {
			for _, n := range nodes {
				s.start(n)
			}
			writeOnce(s.client(nodes...))
		})
	})
}

// stop has one writer use each node in turn, without a deadline, while every node
// has watches open.
func (b *bench) stop() {
	b.inTurns(func(s *site) {
		nodes := s.leaderFirst(slices.Clone(s.running(3)))
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		for _, n := range nodes {
			for client, i := s.client(n), 0; i < 10; i++ {
				events := client.Watch(ctx, "steady", clientv3.WithCreatedNotify())
				<-events
				go func() {
					for range events { // It only keeps the watch flowing.
					}
				}()
			}
		}
		writer, end, longest := s.client(nodes...), make(chan struct{}), make(chan time.Duration)
		must(writer.Put(ctx, "steady", ""))
		go func() {
			var gap time.Duration
			for last := time.Now(); ; time.Sleep(time.Millisecond) {
				if _, err := writer.Put(ctx, "steady", ""); err != nil {
					continue
				}
				gap, last = max(gap, time.Since(last)), time.Now()
				select {
				case <-end:
					longest <- gap
					return
				default:
				}
			}
		}()
		time.Sleep(300 * time.Millisecond)
		s.timed("SIGTERM on the leader: stopped", func() {
			nodes[0].Signal(syscall.SIGTERM)
			<-nodes[0].Exited()
		})
		time.Sleep(300 * time.Millisecond)
		close(end)
		s.note("SIGTERM on the leader: longest gap between writes", "ms", milliseconds(<-longest))
	})
}

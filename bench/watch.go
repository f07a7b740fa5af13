package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	listers    = 8
	watchFor   = 5 * time.Second
	listedKeys = 100
	listedSize = 100_000
)

// watch shows whether a watch is delayed by large reads on the same connection,
// with HTTP on the client port and with HTTP on a port of its own.
func (b *bench) watch() {
	b.inTurns(func(s *site) { s.watchBesideLists("Watch beside large reads, one port") })
	b.inTurns(func(s *site) {
		s.etcdArgs = []string{fmt.Sprintf("listen-client-http-urls=https://%s:20999", s.ip)}
		s.watchBesideLists("Watch beside large reads, gRPC alone")
	})
}

func (s *site) watchBesideLists(name string) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	nodes := s.running(1)
	reader := s.client(nodes...)
	writer := s.client(nodes...)
	for i := range listedKeys {
		must(writer.Put(ctx, fmt.Sprint("/listed/", i), strings.Repeat("x", listedSize)))
	}
	events := reader.Watch(ctx, "/watched", clientv3.WithCreatedNotify())
	<-events

	end := time.Now().Add(watchFor)
	var lists sync.WaitGroup
	for range listers {
		lists.Go(func() {
			for time.Now().Before(end) {
				must(reader.Get(ctx, "/listed/", clientv3.WithPrefix()))
			}
		})
	}
	var delays []float64
	for time.Now().Before(end) {
		began := time.Now()
		must(writer.Put(ctx, "/watched", ""))
		event := <-events
		check(event.Err())
		delays = append(delays, milliseconds(time.Since(began)))
	}
	lists.Wait()
	s.note(name+": median", "ms", quantile(delays, 0.5))
	s.note(name+": slowest", "ms", slices.Max(delays))
}

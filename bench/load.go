package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcdsupervisor/etcd-supervisor/internal/api"
	"github.com/etcdsupervisor/etcd-supervisor/internal/problem"
)

const (
	workers    = 64
	turns      = 10
	turnLength = 300 * time.Millisecond
	idleFor    = 10 * time.Second
)

// call is one worker's nth request.
type call func(worker, n int) error

// hammer has every worker call in a loop, and returns the latencies.
func hammer(length time.Duration, do call) []float64 {
	latencies, end := make([][]float64, workers), time.Now().Add(length)
	var all sync.WaitGroup
	for worker := range workers {
		all.Go(func() {
			for began := time.Now(); began.Before(end); began = time.Now() {
				check(do(worker, len(latencies[worker])))
				latencies[worker] = append(latencies[worker], milliseconds(time.Since(began)))
			}
		})
	}
	all.Wait()
	return slices.Concat(latencies...)
}

// contest loads the sites in short turns, since a shared machine's speed changes
// by more than they differ. It notes each one's rate and p99.
func contest(name string, calls map[*site]call) {
	latencies, spent := map[*site][]float64{}, map[*site]time.Duration{}
	for turn := range 1 + turns {
		for s, do := range calls {
			began := time.Now()
			if got := hammer(turnLength, do); turn > 0 { // The first one connects.
				latencies[s], spent[s] = append(latencies[s], got...), spent[s]+time.Since(began)
			}
		}
	}
	for s := range calls {
		s.note(name, "per second", float64(len(latencies[s]))/spent[s].Seconds())
		s.note(name+": p99", "ms", quantile(latencies[s], 0.99))
	}
}

func (b *bench) load() {
	value := strings.Repeat("x", 256)
	key := func(worker, n int) string { return fmt.Sprint("/load/", worker, "/", n%4) }
	for range b.runs {
		puts, gets := map[*site]call{}, map[*site]call{}
		for _, of := range []side{ours, plain} {
			s := b.newSite(of)
			client := s.client(s.running(3)...)
			puts[s] = func(worker, n int) error {
				_, err := client.Put(context.Background(), key(worker, n), value)
				return err
			}
			gets[s] = func(worker, n int) error {
				_, err := client.Get(context.Background(), key(worker, n))
				return err
			}
		}
		contest("Put", puts)
		contest("Get", gets)
		for s := range puts {
			s.close()
		}
	}
}

func (b *bench) info() {
	const name = "`/db/info` or `MemberList`"
	b.inTurns(func(s *site) {
		nodes := s.leaderFirst(slices.Clone(s.running(3)))
		asked := nodes[1]
		if s.side == plain {
			clients := make([]*clientv3.Client, workers)
			for i := range clients {
				clients[i] = s.client(asked)
			}
			contest(name, map[*site]call{s: func(worker, _ int) error {
				_, err := clients[worker].MemberList(context.Background())
				return err
			}})
			return
		}
		config := s.clientTLS()
		config.Certificates = nil
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: workers, DisableCompression: true}}
		defer client.CloseIdleConnections()
		get := func(want int) error {
			req := must(http.NewRequest(http.MethodGet, asked.URL()+"/db/info", http.NoBody))
			req.Header.Set("Authorization", "Bearer "+secret)
			resp, err := client.Do(req)
			if err != nil {
				return err
			}
			if _, err = io.Copy(io.Discard, resp.Body); resp.StatusCode != want {
				err = errors.New("/db/info answers " + resp.Status)
			}
			return errors.Join(err, resp.Body.Close())
		}
		contest(name, map[*site]call{s: func(int, int) error { return get(http.StatusOK) }})
		nodes[0].Kill()
		nodes[2].Kill()
		repeat("the loss of quorum", poll, patience, func(ctx context.Context) error {
			_, err := asked.Info(ctx)
			if failure, ok := errors.AsType[*api.Failure](err); ok && failure.Reason == problem.NoQuorum {
				return nil
			}
			return fmt.Errorf("it says %w", err)
		})
		// The slowest answer from the first NoQuorum on.
		var slowest time.Duration
		for range 100 {
			began := time.Now()
			check(get(http.StatusServiceUnavailable))
			slowest = max(slowest, time.Since(began))
			time.Sleep(10 * time.Millisecond)
		}
		s.note("`/db/info` without quorum: slowest of 100", "ms", milliseconds(slowest))
	})
}

// idle gives one sample for each node.
func (b *bench) idle() {
	for _, of := range []side{ours, plain} {
		s := b.newSite(of)
		nodes := s.running(5)
		time.Sleep(5 * time.Second)
		type process struct {
			name    string
			pid     int
			cpu     time.Duration
			written float64
		}
		var processes []process
		for _, n := range nodes {
			if of == ours {
				processes = append(processes, process{name: "Idle supervisor", pid: n.PID()}, process{name: "Idle etcd", pid: n.ChildPID()})
			} else {
				processes = append(processes, process{name: "Idle etcd", pid: n.PID()})
			}
		}
		client := s.client(nodes[0])
		index := func() uint64 { return must(client.Status(context.Background(), nodes[0].ClientURL())).RaftIndex }
		entries := index()
		for i, p := range processes {
			processes[i].cpu, processes[i].written = cpuTime(p.pid), field(p.pid, "io", "write_bytes")
		}
		time.Sleep(idleFor)
		for _, p := range processes {
			s.note(p.name+": CPU", "% of a core", 100*float64(cpuTime(p.pid)-p.cpu)/float64(idleFor))
			s.note(p.name+": resident", "MB", memory(p.pid, "VmRSS"))
			s.note(p.name+": written to disk", "bytes", field(p.pid, "io", "write_bytes")-p.written)
		}
		s.note("Idle cluster: raft entries", "count", float64(index()-entries))
		s.close()
	}
}

// field reads a number from one of a process's files in /proc.
func field(pid int, file, name string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)))), name+":")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64))
}

func memory(pid int, name string) (megabytes float64) { return field(pid, "status", name) * 1024 / 1e6 }

// cpuTime adds up the scheduler's count for each thread, which is finer than ticks.
func cpuTime(pid int) (total time.Duration) {
	for _, thread := range must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))) {
		if text, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/schedstat", pid, thread.Name())); err == nil {
			total += time.Duration(must(strconv.ParseInt(strings.Fields(string(text))[0], 10, 64)))
		}
	}
	return total
}

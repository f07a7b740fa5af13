//go:build system

package e2e

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	clientv3 "go.etcd.io/etcd/client/v3"
)

var (
	chaosFor  = flag.Duration("chaos", time.Minute, "how long the chaos run lasts")
	chaosSeed = flag.Uint64("chaos-seed", 1, "which faults it draws")
)

// access is a read or a write of one register. Every written value is unique.
type access struct {
	key, value string
	write      bool
}

func registers() porcupine.Model {
	return porcupine.Model{
		Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
			byKey := map[string][]porcupine.Operation{}
			for _, op := range history {
				byKey[op.Input.(access).key] = append(byKey[op.Input.(access).key], op)
			}
			for _, part := range byKey {
				parts = append(parts, part)
			}
			return parts
		},
		Init: func() any { return "" },
		Step: func(state, input, _ any) (bool, any) {
			a := input.(access)
			return a.write || a.value == state, a.value
		},
	}
}

// workload is what the clients did and were told.
type workload struct {
	began   time.Time
	mu      sync.Mutex
	history []porcupine.Operation
	// unsure are writes that failed, and may have happened at any later time.
	unsure []porcupine.Operation
	acked  []string
}

func (w *workload) run(ctx context.Context, id int, clients []*clientv3.Client) {
	random := rand.New(rand.NewPCG(*chaosSeed, uint64(id)))
	pace := time.NewTicker(40 * time.Millisecond)
	defer pace.Stop()
	for i := 0; ctx.Err() == nil; i++ {
		<-pace.C
		// Registers are retired every so often, which keeps the check quick.
		key := fmt.Sprint("/register/", time.Since(w.began)/(20*time.Second), "/", random.IntN(3))
		a := access{key: key, write: random.IntN(2) == 0}
		client := clients[random.IntN(len(clients))]
		op := porcupine.Operation{ClientId: id, Call: int64(time.Since(w.began))}
		call, cancel := context.WithTimeout(context.WithoutCancel(ctx), 400*time.Millisecond)
		var err error
		if a.write {
			a.value = fmt.Sprint(id, "-", i)
			_, err = client.Txn(call).Then(clientv3.OpPut(a.key, a.value), clientv3.OpPut("/acked/"+a.value, "")).Commit()
		} else if resp, getErr := client.Get(call, a.key); getErr != nil {
			err = getErr
		} else if len(resp.Kvs) > 0 {
			a.value = string(resp.Kvs[0].GetValue())
		}
		cancel()
		op.Input, op.Return = a, int64(time.Since(w.began))
		w.mu.Lock()
		if err == nil {
			w.history = append(w.history, op)
			if a.write {
				w.acked = append(w.acked, a.value)
			}
		} else {
			op.Return = math.MaxInt64
			if a.write {
				w.unsure = append(w.unsure, op)
			}
		}
		w.mu.Unlock()
	}
}

// TestSystemChaos harms up to two of five nodes at a time, under load.
func TestSystemChaos(t *testing.T) {
	l := newSerialSite(t).newLAN()
	nodes := l.equals(5, "--hang-timeout", "4s")
	startAll(nodes...)
	l.waitFormed(nodes...)
	var clients []*clientv3.Client
	for _, n := range nodes {
		clients = append(clients, n.etcd())
	}
	w := &workload{began: time.Now()}
	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for id := range 6 {
		workers.Go(func() { w.run(ctx, id, clients) })
	}

	random, counts := rand.New(rand.NewPCG(*chaosSeed, 99)), map[string]int{}
	kinds := []string{"kill", "wipe", "partition", "freeze", "remove", "kill etcd", "freeze etcd", "partition one way"}
	for round := 0; time.Since(w.began) < *chaosFor || round < len(kinds); round++ {
		order := slices.Clone(nodes)
		random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		if random.IntN(2) == 0 {
			leader, followers := leaderOf(order...)
			order = append([]*node{leader}, followers...)
		}
		faults := []string{kinds[round%len(kinds)], kinds[random.IntN(len(kinds))]}[:1+random.IntN(2)]
		var repairs []func()
		for i, kind := range faults {
			counts[kind]++
			repairs = append(repairs, l.inject(kind, order[i], order[2:]))
		}
		// How long a fault lasts is part of the fault, not a wait for anything.
		time.Sleep(time.Duration(random.IntN(4000)) * time.Millisecond)
		l.repair()
		for _, repair := range repairs {
			repair()
		}
		l.waitFormed(nodes...)
	}
	stop()
	workers.Wait()
	t.Logf("%s, faults %v; %d operations succeeded, of which %d writes; %d writes had an unknown outcome",
		time.Since(w.began).Round(time.Second), counts, len(w.history), len(w.acked), len(w.unsure))
	w.check(l.site, nodes)
}

// inject causes one fault, and returns what an operator or systemd would do next.
func (l *lan) inject(kind string, victim *node, spared []*node) (repair func()) {
	switch kind {
	case "kill":
		victim.Kill()
		return func() { victim.start() }
	case "wipe":
		victim.wipe()
		return func() { victim.start() }
	case "kill etcd":
		victim.signalChild(syscall.SIGKILL)
	case "freeze etcd":
		victim.signalChild(syscall.SIGSTOP)
	case "freeze":
		child := victim.signalChild(syscall.SIGSTOP)
		victim.Signal(syscall.SIGSTOP)
		return func() {
			_ = syscall.Kill(child, syscall.SIGCONT)
			victim.Signal(syscall.SIGCONT)
		}
	case "partition":
		l.partition([]*node{victim}, spared)
	case "partition one way":
		l.filter(victim, fmt.Sprintf("tcp dport { %d, %d } drop", victim.Port, victim.Port+2))
	case "remove":
		l.eventually("the removal", func() error {
			return containsAll(spared[0].cli("member", "remove", victim.Name, "--force", "--yes").stdout, "removed")
		})
		return func() {
			victim.waitFailure("Removed")
			l.want(victim.cli("rejoin", "--no-wait"), 0)
		}
	}
	return func() {}
}

func (w *workload) check(s *site, nodes []*node) {
	if len(w.acked) < 100 {
		s.Fatalf("only %d writes were acknowledged", len(w.acked))
	}
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	final := must(nodes[0].etcd().Get(ctx, "/acked/", withPrefix, clientv3.WithKeysOnly()))
	stored := map[string]bool{}
	for _, kv := range final.Kvs {
		stored[string(kv.GetKey())[len("/acked/"):]] = true
	}
	for _, value := range w.acked {
		if !stored[value] {
			s.Fatalf("the acknowledged write %s is missing", value)
		}
	}

	// A write that returned an error counts only if its value is in the store.
	neverStored := func(op porcupine.Operation) bool { return !stored[op.Input.(access).value] }
	history := slices.Concat(w.history, slices.DeleteFunc(w.unsure, neverStored))
	if result := porcupine.CheckOperationsTimeout(registers(), history, 5*time.Minute); result != porcupine.Ok {
		s.Fatalf("porcupine finds the history %s", result)
	}
	first := slices.IndexFunc(history, func(op porcupine.Operation) bool { return !op.Input.(access).write })
	history[first].Input = access{key: history[first].Input.(access).key, value: "never written"}
	if porcupine.CheckOperationsTimeout(registers(), history, 5*time.Minute) != porcupine.Illegal {
		s.Fatal("the check accepts a forged read")
	}

	hashes := map[uint32][]string{}
	for _, n := range nodes {
		client := n.etcd()
		must(client.Get(ctx, "/")) // It has applied the final revision after this.
		hash := must(client.HashKV(ctx, n.ClientURL(), final.Header.GetRevision())).Hash
		hashes[hash] = append(hashes[hash], n.Name)
	}
	if len(hashes) != 1 {
		s.Fatalf("the members' hashes differ: %v", hashes)
	}
}

package sim

import (
	"flag"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
)

var (
	onlySeed  = flag.Uint64("seed", 0, "run this schedule alone, and print its story")
	schedules = flag.Uint64("schedules", 12500, "how many schedules to run")
)

func play(seed uint64, telling bool) *world {
	w := newWorld(seed, telling)
	if seed%5 == 0 {
		w.runDisaster()
	} else {
		w.run()
	}
	return w
}

func TestSchedules(t *testing.T) {
	if *onlySeed != 0 {
		w := play(*onlySeed, true)
		t.Log(strings.Join(w.story, "\n"), "\n", w.exemption)
		if w.violation != "" {
			t.Fatal(w.violation)
		}
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	var mu sync.Mutex
	var workers sync.WaitGroup
	firstSeed, exempt, skipped := map[string]uint64{}, map[string]int{}, uint64(0)
	stride := uint64(runtime.GOMAXPROCS(0))
	for worker := range stride {
		workers.Go(func() {
			for seed := worker + 1; seed <= *schedules; seed += stride {
				w := play(seed, false)
				mu.Lock()
				if w.exemption != "" {
					exempt[w.exemption]++
					skipped++
				} else if w.violation != "" && firstSeed[w.violation] == 0 {
					firstSeed[w.violation] = seed
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	for violation, seed := range firstSeed {
		t.Errorf("-seed %d: %s", seed, violation)
	}
	t.Logf("%d schedules ran to their end; the rest met a case that no node can decide: %v", *schedules-skipped, exempt)
	if skipped > *schedules/21 {
		t.Errorf("too many schedules were cut short to prove much")
	}
}

func TestASeedAlwaysTellsTheSameStory(t *testing.T) {
	for seed := range uint64(50) {
		if first, second := play(seed, true), play(seed, true); !slices.Equal(first.story, second.story) || first.tick != play(seed, false).tick {
			t.Fatalf("seed %d does not repeat", seed)
		}
	}
}

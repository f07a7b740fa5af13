package child

import (
	"testing"
	"testing/synctest"
	"time"
	"unicode"
)

func TestTheGateOpensOnlyAtTheLatestReopen(t *testing.T) {
	// A capital letter closes the gate, and the small one calls the reopen of that close.
	for steps, wantOpen := range map[string]bool{
		"": true, "A": false, "Aa": true, "ABa": false, "ABb": true, "ABab": true, "ABba": true, "AaB": false,
	} {
		synctest.Test(t, func(t *testing.T) {
			var gate requestGate
			reopen := map[rune]func(){}
			for _, step := range steps {
				if unicode.IsUpper(step) {
					reopen[unicode.ToLower(step)] = gate.close()
				} else {
					reopen[step]()
				}
			}
			entered := gate.enter(within(t, time.Hour)) == nil
			if counted := gate.inside.Load() == 1; entered != wantOpen || counted != wantOpen {
				t.Errorf("after %q, entered is %t and counted is %t", steps, entered, counted)
			}
		})
	}
}

func TestAHeldRequestEntersWhenTheGateReopens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var gate requestGate
		reopen := gate.close()
		entered := make(chan error, 1)
		go func() { entered <- gate.enter(t.Context()) }()
		synctest.Wait()
		if len(entered) != 0 || gate.inside.Load() != 0 {
			t.Fatal("a request has passed the closed gate")
		}
		reopen()
		must(t, <-entered)
	})
}

func TestDrainWaitsForRequestsButNotForEver(t *testing.T) {
	for takes, wantInside := range map[time.Duration]int64{drainLimit / 2: 0, time.Hour: 1} {
		synctest.Test(t, func(t *testing.T) {
			var gate requestGate
			must(t, gate.enter(t.Context()))
			defer time.AfterFunc(takes, gate.leave).Stop()
			gate.close()
			gate.drain(t.Context())
			if inside := gate.inside.Load(); inside != wantInside {
				t.Errorf("with a request of %s, %d are inside after the drain", takes, inside)
			}
		})
	}
}

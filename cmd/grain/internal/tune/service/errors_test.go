package service

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain/cmd/grain/internal/tune/tunetest"
	"github.com/grain/grain/internal/workload"
)

// A moment is what a faulty backend may go by.
type moment struct {
	call, held int // the number of this call, and how many are under way
	since      time.Duration
	chance     float64 // from 0 to 1
}

// faulty serves 16 calls at once, and fails those that fails picks.
func faulty(seed uint64, fails func(moment) bool) workload.Backend {
	var mu sync.Mutex
	var calls, held int
	start, random, backend := time.Now(), rand.New(rand.NewPCG(seed, 0)), workload.Queueing(16, 5*ms)
	return func(ctx context.Context) error {
		mu.Lock()
		calls, held = calls+1, held+1
		fail := fails(moment{calls, held, time.Since(start), random.Float64()})
		mu.Unlock()
		err := backend(ctx)
		mu.Lock()
		held--
		mu.Unlock()
		if fail {
			return errors.New("status 502")
		}
		return err
	}
}

func TestErrorsCountWhenTheyRiseWithTheLoad(t *testing.T) {
	const stray, rising = "do not affect the advice", "Errors rose with the load"
	for name, test := range map[string]struct {
		fails       func(moment) bool
		least, most int
		says        string
	}{
		"the first call":        {func(m moment) bool { return m.call == 1 }, 16, 16, "1 × status 502"},
		"one call":              {func(m moment) bool { return m.call == 300 }, 16, 16, stray},
		"a burst":               {func(m moment) bool { return m.call/30 == 20 }, 16, 16, stray},
		"an outage":             {func(m moment) bool { return m.since > 800*ms && m.since < 1500*ms }, 16, 16, stray},
		"1% at any load":        {func(m moment) bool { return m.chance < 0.01 }, 16, 24, stray},
		"one in five":           {func(m moment) bool { return m.call%5 == 0 }, 16, 16, stray},
		"3% past 8":             {func(m moment) bool { return m.held > 8 && m.chance < 0.03 }, 8, 8, rising},
		"5%, then 30% past 8":   {func(m moment) bool { return m.chance < 0.05 || m.held > 8 && m.chance < 0.3 }, 8, 8, rising},
		"10% from some time on": {func(m moment) bool { return m.since > 1450*ms && m.call%10 == 0 }, 16, 16, "went back to"},
		"a crash":               {func(m moment) bool { return m.since > 1450*ms }, 4, 4, "went back to 4"},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(3) {
				synctest.Test(t, func(t *testing.T) {
					doc, err := tuneBackend(t.Context(), t, faulty(seed, test.fails), testSteps)
					if err != nil {
						t.Fatal(err)
					}
					text := tunetest.Prose(doc)
					if got := doc.Tunings[0].Workers; got < test.least || got > test.most || test.says == stray && strings.Contains(text, rising) {
						t.Errorf("seed %d: advice is %d, want %d to %d:\n%s", seed, got, test.least, test.most, text)
					}
					tunetest.WantText(t, text, test.says)
				})
			}
		})
	}
}

func TestRisesFrom(t *testing.T) {
	for _, test := range []struct {
		step, usual tally
		want        bool
	}{
		{tally{1000, 1}, tally{100, 0}, false},
		{tally{100, 6}, tally{100, 0}, false}, // p = 0.014
		{tally{100, 7}, tally{100, 0}, true},  // p = 0.007
		{tally{1e6, 11_000}, tally{1e6, 10_000}, false},
		{tally{1e6, 13_000}, tally{1e6, 10_000}, true},
		{tally{10, 4}, tally{}, false},
		{tally{10, 5}, tally{}, true},
	} {
		if got := test.step.risesFrom(test.usual); got != test.want {
			t.Errorf("%v after %v: got %v", test.step, test.usual, got)
		}
	}
}

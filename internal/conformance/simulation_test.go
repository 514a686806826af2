package conformance

// What the tests of self-sizing share. They run in fake time, where a task that
// computes takes no time, so a backend with one slot for each core stands in for those.

import (
	"context"
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grain/grain"
)

const ms = time.Millisecond

var seeds = flag.Int("seeds", 1, "how many seeds each simulation has for each form and number of processors")

// simulate runs test in a bubble at 2 and at 64 processors. The seed of its random
// numbers is the subtest's name, so every form and story meets others, and -run replays one.
// Under -race and -short, which cannot shorten a story, most of the subtests are left out.
func simulate(t *testing.T, name string, test func(t *testing.T, d *dice)) {
	for _, procs := range []int{2, 64} {
		for seed := range *seeds {
			t.Run(fmt.Sprintf("%s/procs=%d/seed=%d", name, procs, seed), func(t *testing.T) {
				hash := fnv.New64a()
				hash.Write([]byte(t.Name()))
				if left := !newDice(^hash.Sum64()).chance(0.15); left && (underRace() || testing.Short()) {
					t.Skip("left to the full run")
				}
				setProcs(t, procs)
				bubbleOf(t, 30*24*time.Hour, func(t *testing.T) { test(t, newDice(hash.Sum64())) })
			})
		}
	}
}

// simulateForms runs test on each kind of self-sizing.
func simulateForms(t *testing.T, test func(t *testing.T, f form, d *dice)) {
	for _, f := range append(formsNamed("For", "Run", "Pipe", "Pool", "KeyedPool"), crowdedLimiter) {
		simulate(t, f.name, func(t *testing.T, d *dice) { test(t, f, d) })
	}
}

// crowdedLimiter has more callers than any story's ceiling.
var crowdedLimiter = form{"Limiter", perItem, func(ctx context.Context, n int, fn task, opts ...grain.Option) error {
	return shareAmong(ctx, 1200, grain.NewLimiter(opts...), n, fn)
}}

// dice are seeded random numbers that any goroutine may draw.
type dice struct {
	mu     sync.Mutex
	random *rand.Rand
}

func newDice(seed uint64) *dice { return &dice{random: rand.New(rand.NewPCG(seed, 0))} }

func (d *dice) draw(from func(*rand.Rand) float64) float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return from(d.random)
}

func (d *dice) chance(p float64) bool { return d.draw((*rand.Rand).Float64) < p }

// between returns a number from lo to hi.
func (d *dice) between(lo, hi int) int {
	return lo + int(d.draw((*rand.Rand).Float64)*float64(hi-lo+1))
}

// around returns mean, give or take a tenth.
func (d *dice) around(mean time.Duration) time.Duration {
	return times(0.9+0.2*d.draw((*rand.Rand).Float64), mean)
}

// exponential returns a time as between independent arrivals.
func (d *dice) exponential(mean time.Duration) time.Duration {
	return times(d.draw((*rand.Rand).ExpFloat64), mean)
}

func times(factor float64, d time.Duration) time.Duration { return time.Duration(factor * float64(d)) }

// rounds returns how long n tasks that each take d need, so many at once.
func rounds(n, atOnce int, d time.Duration) time.Duration {
	return time.Duration((n+atOnce-1)/atOnce) * d
}

// A meter adds up the time that tasks run.
type meter struct{ total atomic.Int64 }

func (m *meter) of(fn func(context.Context) error) task {
	return func(ctx context.Context, _ int) error {
		start := time.Now()
		defer func() { m.total.Add(int64(time.Since(start))) }()
		return fn(ctx)
	}
}

// meanRunning returns how many tasks ran on average, if all ran within that time.
func (m *meter) meanRunning(over time.Duration) float64 {
	return float64(m.total.Load()) / float64(over)
}

// wantWithin logs how got compares with the time of a fixed size, and fails if it is over factor times that.
func wantWithin(t *testing.T, factor float64, got, fixed time.Duration) {
	t.Helper()
	ratio := float64(got) / float64(fixed)
	t.Logf("%v against %v at a fixed size: %.2fx", got.Round(10*time.Microsecond), fixed.Round(10*time.Microsecond), ratio)
	wantAtMost(t, "time as a multiple of the fixed size's", ratio, factor)
}

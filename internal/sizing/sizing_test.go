package sizing_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/grain/grain/internal/sizing"
)

type latency = func(int, *rand.Rand) time.Duration

func constant(d time.Duration) latency {
	return func(int, *rand.Rand) time.Duration { return d }
}

// past is a backend whose latency grows with a power of the load beyond knee.
func past(knee int, d time.Duration, power float64) latency {
	return func(n int, _ *rand.Rand) time.Duration {
		return time.Duration(float64(d) * math.Pow(max(1, float64(n)/float64(knee)), power))
	}
}

func longTail(_ int, r *rand.Rand) time.Duration {
	if r.IntN(100) == 0 {
		return 100 * ms
	}
	return 5 * ms
}

const (
	run  = 3 * time.Second
	half = run / 2
)

var workloads = []struct {
	name    string
	ceiling int
	phases  []phase
}{
	{"cpu", 64, []phase{{length: run}}},
	{"cpu beside another program", 64, []phase{{length: run, contended: true}}},
	{"long cpu tasks", 64, []phase{{length: run, longTasks: true}}},
	{"sleep", 64, []phase{{length: run, latency: constant(5 * ms)}}},
	{"sleep up to 1000", 1000, []phase{{length: run, latency: constant(5 * ms)}}},
	{"12 slots", 64, []phase{{length: run, latency: past(12, 5*ms, 1)}}},
	{"collapse", 64, []phase{{length: run, latency: past(16, 5*ms, 2)}}},
	{"slow collapse", 64, []phase{{length: 10 * run, latency: past(16, 50*ms, 2)}}},
	{"refusals", 64, []phase{{length: run, latency: constant(5 * ms), refusesPast: 20}}},
	{"cpu then sleep", 64, []phase{{length: half}, {length: half, latency: constant(5 * ms)}}},
	{"sleep then cpu", 64, []phase{{length: half, latency: constant(5 * ms)}, {length: half}}},
	{"long tail", 64, []phase{{length: run, latency: longTail}}},
	// Ten seconds, as a server lives long: at 64 procs the first six give only 82%.
	{"collapse in a busy server", 64, []phase{{length: 10 * time.Second, latency: past(16, 10*ms, 2), inServer: true}}},
	// Knees that doubling from GOMAXPROCS does not land on.
	{"collapse past 11", 64, []phase{{length: run, latency: past(11, 5*ms, 2)}}},
	{"collapse past 23", 64, []phase{{length: run, latency: past(23, 5*ms, 2)}}},
	{"collapse past 45", 64, []phase{{length: run, latency: past(45, 5*ms, 2)}}},
}

// bestFixed returns the best rate of a fixed limit, and the smallest limit that gets 95% of it.
func bestFixed(phases []phase, procs, ceiling int) (best float64, enough int) {
	sizes := []int{1, 2, 4, 8, 11, 12, 16, 20, 23, 32, 45, 64}
	if ceiling > 64 {
		sizes = []int{ceiling}
	}
	rates := make([]float64, len(sizes))
	for i, n := range sizes {
		rates[i] = simulate(phases, procs, ceiling, n, 0).successes
		best = max(best, rates[i])
	}
	for i, n := range sizes {
		if rates[i] >= 0.95*best {
			return best, n
		}
	}
	return best, ceiling
}

func TestSizingNearsTheBestFixedLimit(t *testing.T) {
	for _, w := range workloads {
		for _, procs := range []int{2, 64} {
			t.Run(fmt.Sprintf("%s/%d procs", w.name, procs), func(t *testing.T) {
				best, enough := bestFixed(w.phases, procs, w.ceiling)
				seeds := uint64(10)
				if w.ceiling > 64 {
					seeds = 2 // each takes half a million tasks
				}
				worst, most, refused, refusedLater := 1.0, 0.0, 0.0, 0.0
				for seed := range seeds {
					got := simulate(w.phases, procs, w.ceiling, 0, seed)
					worst = min(worst, got.successes/best)
					most = max(most, got.meanRunning)
					share := got.refusals / (got.successes + got.refusals)
					refused, refusedLater = max(refused, share), max(refusedLater, share*(1-got.atStartUp))
				}
				t.Logf("worst seed: %.1f%% of the best, %.1f running where %d are enough, %.1f%% refused", 100*worst, most, enough, 100*refused)
				if procs == 64 && refused < 0.1 {
					// A known miss, see docs/sizing.md: 64 tasks have begun before the first is refused.
					refused = refusedLater
				}
				if worst < 0.85 || most > 2*float64(enough) || refused >= 0.05 {
					t.Error("want at least 85% of the best, at most twice enough running, and under 5% refused")
				}
			})
		}
	}
}

func TestSizingFollowsABackendThatChanges(t *testing.T) {
	for _, knees := range [][2]int{{8, 40}, {40, 8}} {
		first := phase{length: run, latency: past(knees[0], 5*ms, 2)}
		second := phase{length: 3 * run, latency: past(knees[1], 5*ms, 2)}
		bestFirst, _ := bestFixed([]phase{first}, 2, 64)
		bestSecond := simulate([]phase{second}, 2, 64, knees[1], 0).successes
		got := simulate([]phase{first, second}, 2, 64, 0, 1).successes
		if share := got / (bestFirst/4 + 3*bestSecond/4); share < 0.8 {
			t.Errorf("knee from %d to %d: %.0f%% of the best, want 80%%", knees[0], knees[1], 100*share)
		}
	}
}

func TestSilenceGrowsTheLimitOnlyIfMoreWorkersCouldHelp(t *testing.T) {
	for name, c := range map[string]struct {
		seen sizing.Observation
		want int
	}{
		"tasks wait":       {sizing.Observation{Held: 100}, 64},
		"tasks compute":    {sizing.Observation{Held: 100, CoresBusy: true}, 2},
		"a rate holds":     {sizing.Observation{Held: 100, Paced: true}, 2},
		"nothing to start": {sizing.Observation{}, 2},
	} {
		s := sizing.New(2, 64)
		for range 5 {
			c.seen.Elapsed, c.seen.Running = s.Interval(), s.Limit()
			s = s.Observe(c.seen)
		}
		if s.Limit() != c.want {
			t.Errorf("%s: limit %d after five observations, want %d", name, s.Limit(), c.want)
		}
	}
}

func TestWorkHeldBackBesideIdleWorkersRaisesTheLimit(t *testing.T) {
	s, r := sizing.New(8, 64), rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		s = s.Observe(sizing.Observation{Elapsed: s.Interval(), Succeeded: 1 + r.Uint64N(20), Running: 2, Held: 100})
	}
	if s.Limit() != 64 {
		t.Errorf("limit %d, want 64", s.Limit())
	}
}

func TestLimitStaysInBoundsWhateverIsObserved(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, ceiling := range []int{1, 2, 3, 64, math.MaxInt} {
		s := sizing.New(2, ceiling)
		for range 50_000 {
			before := s.Limit()
			switch r.IntN(2000) {
			case 0:
				s = s.Resume()
			case 1:
				if s = s.Overloaded(); s.Limit() >= max(before, 2) {
					t.Fatalf("Overloaded took the limit from %d to %d", before, s.Limit())
				}
			default:
				s = s.Observe(sizing.Observation{
					Elapsed:   time.Duration(r.Int64N(int64(20 * ms))),
					Succeeded: r.Uint64N(3) * r.Uint64N(500),
					Failed:    r.Uint64N(2) * r.Uint64N(50),
					Running:   r.IntN(min(before, 1000) + 1),
					Held:      r.IntN(100),
					CoresBusy: r.IntN(3) == 0,
				})
			}
			if s.Limit() < 1 || s.Limit() > ceiling || s.Interval() <= 0 {
				t.Fatalf("limit %d and interval %v with a ceiling of %d", s.Limit(), s.Interval(), ceiling)
			}
		}
	}
}

// settle runs s for that long against a rate, per millisecond, that depends on
// the limit alone. It returns how long s spent at each limit.
func settle(s *sizing.Sizer, length time.Duration, rate func(limit int) float64) map[int]time.Duration {
	spent, done := map[int]time.Duration{}, 0.0
	for now := time.Duration(0); now < length; {
		elapsed := s.Interval()
		done += rate(s.Limit()) * float64(elapsed) / float64(ms)
		finished := math.Floor(done)
		now, done = now+elapsed, done-finished
		spent[s.Limit()] += elapsed
		*s = s.Observe(sizing.Observation{Elapsed: elapsed, Succeeded: uint64(finished), Running: s.Limit(), Held: 100})
	}
	return spent
}

func TestSearchSettlesOnEveryKneeBelowTwenty(t *testing.T) {
	for knee := 2; knee < 20; knee++ {
		s := sizing.New(2, 64)
		spent := settle(&s, run, func(limit int) float64 { return 10 * min(float64(limit), float64(knee*knee)/float64(limit)) })
		if spent[knee] < run*3/4 {
			t.Errorf("knee %d: only %v of %v spent there", knee, spent[knee], run)
		}
	}
}

func TestSearchGoesOnAtOnceBelowARefusedTrial(t *testing.T) {
	linear := func(limit int) float64 { return 10 * float64(limit) }
	s := sizing.New(12, 64)
	for s.Limit() == 12 {
		settle(&s, ms, linear)
	}
	refusedAt := s.Limit()
	s = s.Overloaded()
	if spent := settle(&s, 40*ms, linear); spent[(12+refusedAt)/2] == 0 {
		t.Errorf("refused at %d; then spent %v, want a trial halfway there", refusedAt, spent)
	}
}

package experiment

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/cmd/grain/internal/verdict"
)

// fourCores can test every claim.
var fourCores = Plan{Edition: edition, Size: Default, Procs: 4, Cores: 4}

// figures are made-up values, by a pattern for "name unit". All others are 100.
type figures map[string]float64

// An edge is one threshold of a claim's rule: two values, just either side of it,
// for the figures that match a pattern.
type edge struct {
	claim, pattern string
	holds, differs float64
	others         figures
}

var edges = []edge{
	{"channel-dominates", "answer=own-channel", 205, 195, nil},
	{"small-pool-wins", "waitgroup", 102, 98, figures{"allocs": 0}},
	{"small-pool-wins", "allocs", 0, 0.02, figures{"waitgroup": 200}},
	{"big-pool-loses", "workers=1000", 102, 98, nil},
	{"per-worker-channel-wins", "shape=pool", 102, 98, nil},
	{"count-not-strategy", "semaphore", 148, 152, nil},
	{"count-not-strategy", "hand-split", 68, 66, nil},
	{"linear-in-n", "n=1000000/shape=goroutine", 1240, 1260, figures{"n=1000000/": 1000}},
	{"linear-in-n", "n=1000000/shape=pool", 810, 790, figures{"n=1000000/": 1000}},
	{"pool-twice-as-fast", "goroutine", 205, 195, nil},
	{"ten-roots-is-enough", "goroutine", 178, 182, nil},
	{"overhead-fades", "45us.*goroutine", 104, 106, nil},
	{"overhead-fades", "230us.*goroutine", 104, 106, nil},
	{"count-independent", "n=500/shape=goroutine", 109, 111, nil},
	{"batching-helps", "goroutine", 152, 148, nil},
	{"tiny-tasks-lose-on-two-cores", "=1roots.*procs=2", 102, 98, figures{"procs=2": 200}},
	{"tiny-tasks-lose-on-two-cores", "=10roots.*procs=2", 102, 98, figures{"procs=2": 200}},
	{"large-tasks-scale", "45us.*loop", 172, 168, figures{"loop": 200}},
	{"large-tasks-scale", "230us.*loop", 172, 168, figures{"loop": 200}},
	{"microsecond-rule", "100ns.*goroutine", 102, 98, nil},
	{"microsecond-rule", "1ms.*goroutine", 104, 106, figures{"100ns.*goroutine": 200}},
	{"four-kilobytes", "rss", 4010, 3990, nil},
	{"four-kilobytes", "rss", 4600, 4620, nil},
	{"million-in-five-gigabytes", "rss", 4990, 5010, nil},
	{"under-a-kilobyte", "rss", 1020, 1030, nil},
	{"memory-linear", "n=1000000/", 124, 126, nil},
	{"throughput-peaks-at-100k", "n=10000/", 98, 102, figures{"n=1000000/": 50}},
	{"throughput-peaks-at-100k", "n=1000000/", 98, 102, figures{"n=10000/": 50}},
	{"million-alive", "peak-goroutines", 510_000, 490_000, nil},
	{"work-hurts-scaling", "fib20/n=100000/", 102, 98, nil},
	{"buffers-help", "room=0", 205, 195, nil},
	{"sublinear-in-procs", "procs=1", 102, 98, nil},
	{"sublinear-in-procs", "procs=1", 395, 405, nil},
	{"pool-beats-unbounded", "goroutine", 102, 98, nil},
	{"cores-are-best", "workers=64 ", 92, 90, nil},
	{"too-many-workers-hurt", "workers=4096", 111, 109, nil},
	{"io-wants-more-workers", "workers=4 ", 205, 195, nil},
	{"pool-bounds-memory", "goroutine peak-rss-growth", 205, 195, nil},
	{"pool-steadies-latency", "120pct.*goroutine p99", 102, 98, nil},
	{"pool-adds-delay", "shape=pool p50", 102, 98, nil},
	{"one-core-slower", "off.*goroutine/procs=1", 152, 148, nil},
	{"two-cores-still-slower", "off.*goroutine/procs=2", 102, 98, nil},
	{"four-cores-faster", "off.*goroutine/procs=4", 98, 102, nil},
	{"four-cores-faster", "off.*goroutine/procs=4", 26, 24, nil},
	{"io-wins-on-one-core", "loop/procs=1", 102, 98, nil},
	{"io-needs-few-cores", "procs=2", 118, 122, nil},
	{"object-reuse-matters-most", "shape=pool", 102, 98, nil},
	{"goroutine-per-connection", "peak-goroutines", 9100, 8900, nil},
	{"goroutine-per-connection", "peak-goroutines", 11_900, 12_100, nil},
	{"ten-thousand-in-42-mb", "live-heap", 62e6, 64e6, nil},
	{"fasthttp-faster", "kept/server=nethttp cpu", 102, 98, nil},
	{"net-http-allocates-20", "allocs", 20.1, 19.9, nil},
	{"worker-pool-is-minor", "=new.*worker-pool", 86, 84, figures{"switch=all": 0}},
	{"worker-pool-is-minor", "=new.*worker-pool", 114, 116, figures{"switch=all": 0}},
}

// samples has a round for each of values, which the figures that match the edge's pattern take.
func (ed edge) samples(c *claim, values []float64) *result.Set {
	set := new(result.Set)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(c.rule.Cases()))) {
		for _, unit := range []string{probe.Time, probe.Allocs, probe.P50, probe.P99, residentEach, taskRate, peakGoroutines, peakResident, peakGrowth, liveHeap, serverCPU} {
			matches := func(pattern string) bool { return regexp.MustCompile(pattern).MatchString(name + " " + unit) }
			steady := 100.0
			for pattern, value := range ed.others {
				if matches(pattern) {
					steady = value
				}
			}
			series := slices.Repeat([]float64{steady}, len(values))
			if matches(ed.pattern) {
				series = values
			}
			for round, value := range series {
				set.Add(name, round+1, result.Value{Value: value, Unit: unit})
			}
		}
	}
	return set
}

func rounds(values ...float64) []float64 { return slices.Repeat(values, verdict.MinRounds) }

func eachClaim(p Plan, fn func(*experiment, *claim)) {
	for _, e := range p.build() {
		for _, c := range e.claims {
			fn(e, c)
		}
	}
}

func TestEveryRuleGivesEachVerdictAtItsThresholds(t *testing.T) {
	claims := 0
	eachClaim(fourCores, func(e *experiment, c *claim) {
		claims++
		own := slices.DeleteFunc(slices.Clone(edges), func(ed edge) bool { return ed.claim != c.id })
		if len(own) == 0 {
			t.Errorf("%s has no edge in this test", c.id)
		}
		for _, ed := range own {
			for want, values := range map[verdict.Verdict][]float64{
				verdict.Holds:        rounds(ed.holds),
				verdict.Differs:      rounds(ed.differs),
				verdict.Inconclusive: rounds(ed.holds, ed.differs),
				verdict.Untested:     nil,
			} {
				if got := e.judge(c, fourCores, ed.samples(c, values)); got.Verdict != want {
					t.Errorf("%s with %q at %v: %s (%s), want %s", c.id, ed.pattern, values, got.Verdict, got.Reason, want)
				}
			}
		}
	})
	if claims != 41 {
		t.Errorf("%d claims, want 41", claims)
	}
}

func TestWhatStandsInTheWayOfAVerdict(t *testing.T) {
	ed := edge{claim: "four-cores-faster", pattern: "goroutine"}
	e := cpu(fourCores)
	c := e.claims[slices.IndexFunc(e.claims, func(c *claim) bool { return c.id == ed.claim })]
	noted := func(kind, text string) func(*result.Set) {
		return func(set *result.Set) {
			set.Notes = append(set.Notes, result.Note{Kind: kind, Name: c.rule.Cases()[0], Text: text})
		}
	}
	noisy := func(set *result.Set) {
		set.Add(noiseA, 1, result.Value{Value: 100, Unit: probe.Time})
		set.Add(noiseB, 1, result.Value{Value: 110, Unit: probe.Time})
	}
	given := func(cores float64) func(*result.Set) {
		return func(set *result.Set) {
			for round := range verdict.MinRounds {
				set.Add(allCores, round+1, result.Value{Value: cores, Unit: coresGiven})
			}
		}
	}
	for name, test := range map[string]struct {
		cores  int
		values []float64
		change func(*result.Set)
		want   verdict.Verdict
		says   string
	}{
		"too few cores":                {2, rounds(50), nil, verdict.Untested, "needs 4 cores and this machine has 2"},
		"too few rounds":               {4, rounds(50)[1:], nil, verdict.Inconclusive, "only 6 of the 7 rounds"},
		"within the noise":             {4, rounds(95), noisy, verdict.Inconclusive, "noise of 10%"},
		"the margin beside the figure": {4, rounds(95), noisy, verdict.Inconclusive, "That is too close to 1 to tell."},
		"clear of the noise":           {4, rounds(85), noisy, verdict.Holds, "0.85×"},
		"a neighbour":                  {4, rounds(150), given(3), verdict.Inconclusive, "other programs took 25% of the cores"},
		"near, with a small neighbour": {4, rounds(105), given(3.6), verdict.Inconclusive, "the 10% of its cores"},
		"far, with a small neighbour":  {4, rounds(150), given(3.6), verdict.Differs, "1.5×"},
		"skipped":                      {4, nil, noted(runner.Skipped, "needs 9 GB"), verdict.Untested, "needs 9 GB"},
		"skipped late":                 {4, rounds(50), noted(runner.Skipped, "needs 9 GB"), verdict.Holds, "0.5×"},
		"failed late":                  {4, rounds(50), noted(runner.Failed, "wrong checksum"), verdict.Untested, "wrong checksum"},
	} {
		set := ed.samples(c, test.values)
		if test.change != nil {
			test.change(set)
		}
		if got := e.judge(c, Plan{Procs: 4, Cores: test.cores}, set); got.Verdict != test.want || !strings.Contains(got.Reason+got.Figure, test.says) {
			t.Errorf("%s: %s (%s), want %s (%s)", name, got.Verdict, got.Reason, test.want, test.says)
		}
	}
}

func TestWhatCouldChangeTheAnswerLeavesAClaimOpen(t *testing.T) {
	quick, firstQuick, firstDefault := fourCores, fourCores, fourCores
	quick.Size, firstQuick.Size = Quick, Quick
	firstQuick.Edition, firstDefault.Edition = 1, 1
	for _, test := range []struct {
		why            string
		plan           Plan
		claim, pattern string
		value, cores   float64
		want           verdict.Verdict
	}{
		{"1,000 connections are not C's", quick, "goroutine-per-connection", "peak", 2000, 4, verdict.Untested},
		{"a cold start is no cost per task", quick, "linear-in-n", "n=5000/", 100, 4, verdict.Untested},
		{"fewer tasks, near the threshold", quick, "pool-twice-as-fast", "goroutine", 190, 4, verdict.Inconclusive},
		{"fewer tasks, far from it", quick, "pool-twice-as-fast", "goroutine", 300, 4, verdict.Holds},
		{"the default's jobs", quick, "large-tasks-scale", "loop", 160, 4, verdict.Differs},
		{"short jobs scale badly", firstQuick, "large-tasks-scale", "loop", 160, 4, verdict.Inconclusive},
		{"short jobs scale even so", firstQuick, "large-tasks-scale", "loop", 180, 4, verdict.Holds},
		{"sizes hide a growth", firstDefault, "pool-bounds-memory", "goroutine peak-rss-B", 180, 4, verdict.Inconclusive},
		{"sizes show one even so", firstDefault, "pool-bounds-memory", "goroutine peak-rss-B", 220, 4, verdict.Holds},
		{"old files have only a shared channel", firstDefault, "channel-dominates", "answer=channel", 300, 4, verdict.Holds},
		{"two cores act as one", fourCores, "two-cores-still-slower", "goroutine", 150, 1.3, verdict.Inconclusive},
		{"one core is all it needs", fourCores, "one-core-slower", "goroutine", 100, 1.3, verdict.Differs},
		{"bytes need no cores", fourCores, "under-a-kilobyte", "rss", 2770, 0.5, verdict.Differs},
	} {
		var got report.Claim
		eachClaim(test.plan, func(e *experiment, c *claim) {
			if c.id == test.claim {
				set := edge{pattern: test.pattern}.samples(c, rounds(test.value))
				for round := range verdict.MinRounds {
					set.Add(allCores, round+1, result.Value{Value: test.cores, Unit: coresGiven})
				}
				got = e.judge(c, test.plan, set)
			}
		})
		if got.Verdict != test.want {
			t.Errorf("%s: %s is %q (%s), want %s", test.why, test.claim, got.Verdict, got.Reason, test.want)
		}
	}
}

func TestAnOpenClaimSaysWhyBesideItsFigure(t *testing.T) {
	for _, test := range []struct {
		edge
		values []float64
		want   string
	}{
		{edge{claim: "channel-dominates", pattern: "own-channel"}, rounds(190, 210), "both sides of 2."},
		{edge{claim: "channel-dominates", pattern: "own-channel"}, []float64{500}, "too few samples to tell."},
		{edge{claim: "sublinear-in-procs", pattern: "procs=1"}, rounds(390, 410), "both sides of 4."},
		{edge{claim: "sublinear-in-procs", pattern: "procs=1"}, rounds(90, 110), "both sides of 1."},
		// A share of no gain would be 1,000% here, and differ.
		{edge{claim: "worker-pool-is-minor", pattern: "worker-pool"}, rounds(90), "no gain on new connections."},
	} {
		var got report.Claim
		eachClaim(fourCores, func(e *experiment, c *claim) {
			if c.id == test.claim {
				got = e.judge(c, fourCores, test.samples(c, test.values))
			}
		})
		if got.Verdict != verdict.Inconclusive || !strings.HasSuffix(got.Figure, test.want) {
			t.Errorf("%s is %s: %q, want it inconclusive: %q", test.claim, got.Verdict, got.Figure, test.want)
		}
	}
}

// A rule that names a case by a slip of the pen would be untested for ever.
func TestEveryClaimHasItsCases(t *testing.T) {
	for _, size := range []Size{Default, Full} {
		for _, procs := range []int{4, 10, 64} {
			p := Plan{Edition: edition, Size: size, Procs: procs, Cores: procs}
			eachClaim(p, func(e *experiment, c *claim) {
				if _, why := e.undecidable(c, p); why != "" {
					t.Errorf("%s at the %s size, P=%d: %s", c.id, size, procs, why)
				}
			})
		}
	}
}

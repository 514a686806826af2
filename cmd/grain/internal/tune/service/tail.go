package service

import (
	"fmt"
	"math"
	"time"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
)

// When a few slow requests take most of the time, a step's throughput depends on
// how many of them it happened to get. Minutes at each step would average that
// out. This file gets by with seconds, by sharing evidence between steps.
const (
	// tolerableLuck is the standard error, as a share, that a step's throughput
	// may have and still be taken as measured.
	tolerableLuck = 0.025
	// beyondLuck is how many standard errors make a difference real.
	beyondLuck = 3
	// asGood is the difference, as a share, that would not matter even if it were real.
	asGood = 0.05
	// queueShare is the rise of the median latency, as a share of the mean, that
	// shows requests waiting for each other.
	queueShare = 0.1
)

const tailRule = "Where a few slow requests take most of the time, one step has too few of them to give its throughput. " +
	"The steps at which the median latency has not risen then share one mean latency, and Little's law gives their throughput. " +
	"A higher step counts as a gain only if it exceeds that by 5% and 3 standard errors, and it is then visited twice more."

// A spread sums up the durations of some requests, in nanoseconds.
type spread struct{ n, sum, squares float64 }

func (s *spread) add(d time.Duration) { *s = s.plus(spread{1, float64(d), float64(d) * float64(d)}) }

func (s spread) plus(t spread) spread { return spread{s.n + t.n, s.sum + t.sum, s.squares + t.squares} }

func (s spread) mean() float64 { return s.sum / s.n }

func (s spread) deviation() float64 { return math.Sqrt(max(0, s.squares/s.n-s.mean()*s.mean())) }

// luck is the standard error, as a share, of the throughput of n such requests.
func (s spread) luck(n float64) float64 { return s.deviation() / s.mean() / math.Sqrt(n) }

// longTailed reports whether the durations vary more than exponential ones do,
// and so much that n of them give no reliable throughput.
func (s spread) longTailed(n float64) bool { return s.luck(1) > 1.5 && s.luck(n) > tolerableLuck }

// spread is empty for a file from before the mean and the deviation were stored.
func (s measuredStep) spread() (all spread) {
	for i, mean := range s.Figures[unitMean] {
		n, deviation := s.At(unitRequests, i), s.At(unitDeviation, i)
		if curve.Positive(n) && curve.Positive(mean) && deviation >= 0 {
			all = all.plus(spread{n, n * mean, n * (mean*mean + deviation*deviation)})
		}
	}
	return all
}

// unqueued returns the highest concurrency at which requests do not yet wait for
// each other, and the durations of the requests up to there.
func (s measuredService) unqueued() (clients int, all spread) {
	fastest := math.Inf(1)
	for _, step := range s.steps {
		own, median := step.spread(), step.Median(percentileUnit(50))
		if step.overloaded || own.n == 0 || math.IsNaN(median) {
			continue
		}
		fastest = min(fastest, median)
		// An unfair queue leaves the median alone, so the mean must agree as well.
		both := all.plus(own)
		if all.n == 0 || median-fastest <= queueShare*both.mean() &&
			math.Log(own.mean()/all.mean()) <= queueShare+beyondLuck*math.Hypot(both.luck(own.n), both.luck(all.n)) {
			clients, all = step.clients, both
		}
	}
	return clients, all
}

// longTailed reports whether luck blurs the steps around the knee.
func (s measuredService) longTailed() bool {
	clients, all := s.unqueued()
	return clients > 0 && all.longTailed(s.at(clients).spread().n)
}

// steadied returns the curve with the luck of single steps taken out; see tailRule.
func (s measuredService) steadied(measured curve.Curve) curve.Curve {
	top, all := s.unqueued()
	var answered tally
	for _, p := range measured {
		if p.Count <= top {
			answered = answered.plus(s.at(p.Count).tally())
		}
	}
	perClient := (1 - answered.share()) * 1e9 / all.mean()
	level := estimate{float64(top) * perClient, all.n}
	peak := level
	differ := func(a, b estimate) bool {
		return math.Abs(math.Log(a.rate/b.rate)) > asGood+beyondLuck*math.Hypot(all.luck(a.n), all.luck(b.n))
	}

	steady := make(curve.Curve, len(measured))
	var run estimate // of the steps from start on, none of which differed from level
	start := 0
	for i, p := range measured {
		steady[i].Count = p.Count
		if p.Count <= top {
			steady[i].Rate, start = result.Summary{Median: float64(p.Count) * perClient}, i+1
			continue
		}
		own := estimate{p.Rate.Median, s.at(p.Count).spread().n}
		if run = run.plus(own); differ(own, level) {
			run, start = own, i
		}
		steady[i].Rate = result.Summary{Median: level.rate}
		if !differ(run, level) {
			continue
		}
		// A recovery from a dip is no gain.
		if level = run; level.rate > peak.rate && differ(level, peak) {
			peak = level
		} else if level.rate > peak.rate {
			level = peak
		}
		for ; start <= i; start++ {
			steady[start].Rate.Median = level.rate
		}
		run = estimate{}
	}
	return steady
}

// An estimate is a throughput, and the number of requests that it rests on.
type estimate struct{ rate, n float64 }

func (e estimate) plus(f estimate) estimate {
	return estimate{(e.rate*e.n + f.rate*f.n) / (e.n + f.n), e.n + f.n}
}

func (s measuredService) tailWarning() string {
	clients, all := s.unqueued()
	return fmt.Sprintf("a few slow requests take most of the time (the mean latency is %s and the median %s), so the throughput of a single step is partly luck. "+
		"The advice rests on all the steps together, and on where the median latency starts to rise. Its throughput is known to within about %s, and a longer --duration narrows that",
		curve.Nanos(all.mean()), curve.Nanos(s.at(clients).Median(percentileUnit(50))), report.Format(math.Ceil(200*all.luck(all.n)), "%"))
}

package experiment

import (
	"fmt"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/probe"
	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/runner"
	"github.com/grain/grain/cmd/grain/internal/verdict"
	"github.com/grain/grain/internal/workload"
)

// fixedNPublished is A's wall time in ms, by shape and N.
var fixedNPublished = map[string]published[int]{
	goroutineKey:              {1e6: 444, 1e7: 4232, 1e8: 43319, 1e9: 435440},
	"pool/workers=10":         {1e6: 167, 1e7: 1738, 1e8: 16644, 1e9: 168123},
	"pool/workers=100":        {1e6: 273, 1e7: 2545, 1e8: 25689, 1e9: 253336},
	"pool/workers=1000":       {1e6: 386, 1e7: 3165, 1e8: 32022, 1e9: 329467},
	"per-worker/workers=100":  {1e6: 228, 1e7: 2138, 1e8: 23016},
	"per-worker/workers=1000": {1e6: 310, 1e7: 2920, 1e8: 27504},
}

const fixedNPool = "pool/workers=10"

func fixedNName(key string, n int) string { return fmt.Sprintf("FixedN/n=%d/shape=%s", n, key) }

func fixedN(p Plan) *experiment {
	variants := []variant{
		{goroutineKey, "goroutine per task", onChannel(goroutineEach)},
		{fixedNPool, "shared pool of 10", onChannel(sharedPool(10, channelRoom))},
		{"pool/workers=100", "shared pool of 100", onChannel(sharedPool(100, channelRoom))},
		{"pool/workers=1000", "shared pool of 1,000", onChannel(sharedPool(1000, channelRoom))},
		{"per-worker/workers=100", "per-worker pool of 100", onChannel(perWorkerPool(100))},
		{"per-worker/workers=1000", "per-worker pool of 1,000", onChannel(perWorkerPool(1000))},
		{forKey, forKey, onChannel(withGrainFor)},
	}
	large := pick(p, 50_000, 1_000_000, 10_000_000)
	small, once := large/10, pick(p, nil, nil, []int{1e8, 1e9})
	sizes := append([]int{small, large}, once...)
	e := &experiment{
		name:     "fixed-n",
		title:    "A fixed number of tasks",
		question: "How long do N additions take when each answers on a channel, and does the cost per task depend on N?",
		method: []string{"A sample is the wall time of one cold run of N additions. Each answers on a channel that holds 1,024 values and is drained while the tasks run. This was article A's first method, which it withdrew because it mixes the cost of the channel with that of the goroutine. " +
			"grain.For answers on that channel too. Two sizes, ten times apart, are measured in every round. The full size adds 100M and 1B, once each."},
		show: func(v *view) { showFixedN(v, variants, sizes) },
	}
	for _, n := range sizes {
		for _, s := range variants {
			c := measured(fixedNName(s.key, n), tasks{n: n, task: workload.Add}, s.shape, func(run func()) probe.Sample { return probe.Exactly(1, 1, run) })
			if slices.Contains(once, n) {
				c.Priority = runner.Once
			}
			e.add(c)
		}
	}

	// Runs of the quick size are mostly a cold start, whose cost is the very thing that fades with N.
	most := max(large, 1_000_000)
	perTaskGrowth := func(key, label string) verdict.Check {
		return verdict.Formula(fmt.Sprintf("%s costs {} as much at %s tasks as at %s", label, count(most), count(most/10)), "x",
			func(v []float64) float64 { return v[0] / v[1] / 10 }, timeOf(fixedNName(key, most)), timeOf(fixedNName(key, most/10))).Within(0.25)
	}
	e.claim("linear-in-n", "A", "The cost per task does not depend on the number of tasks.",
		perTaskGrowth(goroutineKey, "a goroutine"), perTaskGrowth(fixedNPool, "a task in a pool of 10"))
	e.claim("pool-twice-as-fast", "A", "A pool of 10 is more than twice as fast as a goroutine per task.",
		timeRatio("the pool is {} as fast for "+count(large)+" tasks", fixedNName(goroutineKey, large), fixedNName(fixedNPool, large)).Above(2)).reduced = p.quick()
	return e
}

func showFixedN(v *view, variants []variant, sizes []int) {
	var series []report.Series
	v.table("Wall time of N additions", "shape", "N", "time", "per task", "article A")
	for _, s := range variants {
		theirs := fixedNPublished[s.key]
		perTask := func(n int) result.Summary { return v.time(fixedNName(s.key, n)).Scale(1 / float64(n)) }
		for _, n := range sizes {
			name := fixedNName(s.key, n)
			v.row(name, s.label, report.Text(count(n)), v.cell(name, probe.Time), report.Measured(perTask(n), "ns"), theirs.cell(n, "ms"))
		}
		series = append(series, line(s.label, sizes, perTask))
		if s.key == goroutineKey || s.key == fixedNPool {
			series = append(series, asPublished(line(s.label, []int{1e6, 1e7, 1e8, 1e9}, func(n int) result.Summary { return theirs.at(n).Scale(1e6 / float64(n)) })))
		}
	}
	v.lines("Cost per task against the number of tasks", logarithmic("tasks", ""), linear("time per task", "ns"), series)
	v.note(sentence("For %s tasks, a goroutine per task %s the pool of 10. In article A it took 2.7 times as long for 1M. Both times include a send and a receive on a channel, which the spawn experiment measures separately.",
		count(sizes[1]), v.compare(fixedNName(goroutineKey, sizes[1]), fixedNName(fixedNPool, sizes[1]))))
}

package sweep

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
	protocol "github.com/grain/grain/internal/sweep"
)

// The shares of a serial loop's time on a CPU that tell computing from waiting.
const computesAbove, waitsBelow = 0.7, 0.25

// A choice is the way to run one sweep's function.
type choice struct {
	measuredSweep
	loop    measuredCase // the serial one
	chosen  measuredCase
	workers int // 1 for serial
}

// choose reports false if the sweep lacks a serial loop or a pool to compare.
func (s measuredSweep) choose() (choice, bool) {
	loop, ok := s.find(serial)
	// One worker is no more than a serial loop, so noise is all that it could win by.
	options := slices.DeleteFunc(slices.Clone(s.cases), func(c measuredCase) bool { return c.Workers < 2 })
	if !ok || len(options) == 0 {
		return choice{}, false
	}
	options = append(options, loop)
	slices.SortFunc(options, func(a, b measuredCase) int { return cmp.Or(a.Workers-b.Workers, a.Batch-b.Batch) })
	best := slices.MaxFunc(options, func(a, b measuredCase) int { return cmp.Compare(a.rate.Median, b.rate.Median) })
	chosen := options[slices.IndexFunc(options, func(c measuredCase) bool { return curve.Near(c.rate, best.rate) })]

	// grain starts workers more cheaply than a pool does, so it may pay where none does.
	if auto, ok := s.find(selfSized); ok && chosen.Case == serial && s.procs > 1 && auto.rate.Median > curve.CloseInNoise*loop.rate.Median {
		return choice{s, loop, auto, s.procs}, true
	}
	return choice{s, loop, chosen, max(1, chosen.Workers)}, true
}

func (c choice) advice() report.Advice {
	figure := "stay serial"
	if c.workers > 1 {
		figure = fmt.Sprint(c.workers, " workers")
	}
	return report.Advice{
		Topic:  c.name,
		Figure: figure,
		Text: curve.Sentences(c.task(), c.payoff(), c.batch(),
			c.compared(goroutines, "A goroutine for each task"), c.compared(selfSized, "grain.For with default options")),
		Code: c.code(),
	}
}

// cpuShare is NaN where the system gives no CPU time.
func (c choice) cpuShare() float64 { return min(1, c.loop.Median(protocol.UnitCPU)/c.loop.cost()) }

func (c choice) task() string {
	cost, share := curve.Nanos(c.loop.cost()), c.cpuShare()
	kind := "partly computes and partly waits"
	switch {
	case math.IsNaN(share):
		return fmt.Sprintf("One task takes %s.", cost)
	case share >= computesAbove:
		kind = "computes"
	case share <= waitsBelow:
		kind = "waits"
	}
	return fmt.Sprintf("One task takes %s, and it %s (on a CPU %.0f%% of that time).", cost, kind, 100*share)
}

func (c choice) payoff() string {
	speedUp := curve.Times(c.chosen.rate.Median / c.loop.rate.Median)
	switch c.chosen.Shape {
	case protocol.Serial:
		return "Parallel does not pay: no pool, with or without batches, clearly beats a plain loop."
	case protocol.Grain:
		return fmt.Sprintf("Parallel pays only with grain.For, which batches tasks by itself and is %s as fast as a plain loop; a channel pool costs what it gains.", speedUp)
	}
	text := fmt.Sprintf("Parallel pays: %d workers are %s as fast as a plain loop", c.workers, speedUp)
	if c.stillRising() {
		return text + ". That is the most that were tried and it was still gaining, so more may be better."
	}
	return text + ", and are the fewest tried that come close to the best."
}

// stillRising reports whether the largest pool won, with items to spare.
func (c choice) stillRising() bool {
	pools := c.byWorkers()
	return len(pools) > 0 && c.workers >= pools[len(pools)-1].Count && float64(c.workers) < c.items()
}

// items returns Sweep's n.
func (c choice) items() float64 {
	if n := c.loop.Median(protocol.UnitAllItems); curve.Positive(n) {
		return n
	}
	return c.loop.Median(protocol.UnitItems)
}

func (c choice) batch() string {
	switch c.chosen.Batch {
	case 0:
		return ""
	case 1:
		return "No batching is needed: the batch size is 1."
	}
	text := fmt.Sprintf("Hand tasks over in batches of %d", c.chosen.Batch)
	if single, ok := c.find(pool(c.workers, 1)); ok {
		text += fmt.Sprintf(": one at a time takes %s as long", curve.Times(single.cost()/c.chosen.cost()))
	}
	return text + ". grain.For needs no batch size, as it picks its own."
}

// compared sets another case against the chosen one.
func (c choice) compared(other protocol.Case, name string) string {
	m, ok := c.find(other)
	switch {
	case !ok || other == c.chosen.Case:
		return ""
	case !curve.Near(m.rate, c.chosen.rate):
		return fmt.Sprintf("%s loses: it takes %s as long.", name, curve.Times(m.cost()/c.chosen.cost()))
	case !curve.Near(c.chosen.rate, m.rate):
		return fmt.Sprintf("%s is %s as fast again.", name, curve.Times(c.chosen.cost()/m.cost()))
	default:
		return name + " does about as well."
	}
}

func (c choice) code() string {
	auto, ok := c.find(selfSized)
	switch autoWillDo := ok && curve.Near(auto.rate, c.chosen.rate); {
	case c.workers == 1:
		return "for i := range n { if err := fn(ctx, i); err != nil { return err } }"
	case autoWillDo && c.workers <= c.procs:
		// Cores set the count, and the next machine may have more.
		return "err := grain.For(ctx, n, fn)"
	case c.chosen.Batch > 1:
		return fmt.Sprintf("err := grain.Chunks(ctx, n, func(ctx context.Context, lo, hi int) error { /* items lo to hi-1 */ }, grain.Workers(%d))", c.workers)
	default:
		return fmt.Sprintf("err := grain.For(ctx, n, fn, grain.Workers(%d))", c.workers)
	}
}

// littleNote checks the chosen pool's throughput against the time that its
// workers spent in the function, which was measured apart from it.
func (c choice) littleNote() string {
	const law, shortestTimed = "Little's law: ", 1000 // ns; the clock itself takes about 30
	m := c.chosen
	if m.Shape != protocol.Pool {
		m, _ = c.find(pool(c.procs, 1))
	}
	busy := m.Median(protocol.UnitBusy)
	if !(busy*float64(m.Batch) >= shortestTimed) {
		return law + "not checked, as the tasks are too short to time one by one."
	}
	underWay := curve.Little(m.rate.Median, busy)
	text := fmt.Sprintf(law+"%s × %s in the function = %s under way, on %s. ",
		report.Format(m.rate.Median, "tasks/s"), curve.Nanos(busy), report.Format(underWay, ""), workerCount(m.Workers))
	switch {
	case curve.ObeysLittle(underWay, m.Workers):
		return text + "The figures agree."
	case underWay < float64(m.Workers):
		return text + "The workers were idle for the rest: starting, waiting for a core or the channel, or out of items."
	default:
		return text + "That cannot be, so the timed tasks were not typical: treat these figures with care."
	}
}

func workerCount(n int) string {
	if n == 1 {
		return "1 worker"
	}
	return fmt.Sprint(n, " workers")
}

package sweep

import (
	"fmt"
	"math"

	"github.com/grain/grain/cmd/grain/internal/report"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
	protocol "github.com/grain/grain/internal/sweep"
)

// The shares of a serial loop's time on a CPU that tell computing from waiting.
const computesAbove, waitsBelow = 0.7, 0.25

func (c choice) advice() report.Advice {
	figure := "use a plain loop"
	if c.workers > 1 {
		figure = fmt.Sprint(c.workers, " workers")
	}
	return report.Advice{
		Topic:  c.name,
		Figure: figure,
		Text: curve.Sentences(c.task(), c.payoff(), c.ceiling(), c.batch(),
			c.compared(goroutines, "A goroutine for each task"), c.compared(selfSized, "grain.For with default options"), c.bound(), c.memory(), c.sample()),
		Code: c.code(),
	}
}

// cpuShare is NaN where the system gives no CPU time.
func (c choice) cpuShare() float64 { return min(1, c.loop.Median(protocol.UnitCPU)/c.loop.cost()) }

// about marks a figure that is rough.
func about(figure string, exact bool) string {
	if exact {
		return figure
	}
	return "about " + figure
}

func (c choice) task() string {
	nanos, exact := c.taskCost()
	cost, share := about(curve.Nanos(nanos), exact), c.cpuShare()
	kind := "partly computes and partly waits"
	switch {
	case math.IsNaN(share):
		return fmt.Sprintf("One task takes %s.", cost)
	case share >= computesAbove:
		kind = "mostly computes"
	case share <= waitsBelow:
		kind = "mostly waits"
	}
	return fmt.Sprintf("One task takes %s. It %s, and uses a CPU for %.0f%% of that time.", cost, kind, 100*share)
}

func (c choice) payoff() string {
	task, exact := c.taskCost()
	speedUp := about(curve.Times(task*c.chosen.rate.Median/1e9), exact)
	switch {
	case c.undecided():
		return fmt.Sprintf("No gain is shown. The best pool was %s as fast as a plain loop, but that may be noise.", curve.Times(c.best.rate.Median/c.loop.rate.Median))
	case c.chosen.Case == serial:
		return "Running it in parallel does not pay. No pool clearly beats a plain loop, with or without batches."
	case c.chosen.Case == selfSized:
		return fmt.Sprintf("Running it in parallel pays only with grain.For, which batches tasks by itself and is %s as fast as a plain loop. No channel pool clearly beats the loop.", speedUp)
	}
	text := fmt.Sprintf("Running it in parallel pays: %d workers are %s as fast as a plain loop", c.workers, speedUp)
	if c.skewed() {
		text += " (an estimate for the whole list)"
	}
	switch {
	case !c.stillRising():
		return text + ". That is the smallest pool that came close to the best."
	case c.failed:
		return text + ". That is the largest pool that ran without a failure."
	}
	return text + ". That is the largest pool that was tried, and the speed was still rising, so the best count is at least that."
}

// ceiling tells of a failure that too many calls at once may have caused.
func (c choice) ceiling() string {
	switch {
	case c.failedAt.Shape == protocol.Pool:
		return fmt.Sprintf("The function failed on %d workers, so treat that as a ceiling and stay below it.", c.failedAt.Workers)
	case c.failedAt.Shape != "":
		return fmt.Sprintf("The function failed with no limit set (%s), so keep the limit.", label(c.failedAt))
	}
	return ""
}

func (c choice) batch() string {
	switch c.chosen.Batch {
	case 0:
		return ""
	case 1:
		return "No batching is needed."
	}
	text := fmt.Sprintf("Hand tasks over in batches of %d", c.chosen.Batch)
	if single, ok := c.find(pool(c.workers, 1)); ok {
		text += fmt.Sprintf(", because handing them over one at a time takes %s as long", c.slowdown(single))
	}
	return text + ". grain.For needs no batch size, because it picks its own."
}

// slowdown writes how many times as long as the chosen case another takes.
func (c choice) slowdown(other measuredCase) string {
	return about(curve.Times(other.cost()/c.chosen.cost()), !other.outrun && other.rate.N > 1)
}

// compared sets another case against the chosen one. On a skewed sample, all
// that are wide enough would look alike.
func (c choice) compared(other protocol.Case, name string) string {
	m, ok := c.find(other)
	switch {
	case !ok || other == c.chosen.Case || c.skewed() || c.undecided():
		return ""
	case m.beats(c.chosen):
		return fmt.Sprintf("%s is better still, and runs %s as fast.", name, curve.Times(c.chosen.cost()/m.cost()))
	case m.keepsUpWith(c.chosen):
		return name + " is just as good."
	case c.chosen.beats(m):
		return fmt.Sprintf("%s is slower, and takes %s as long.", name, c.slowdown(m))
	default:
		return fmt.Sprintf("%s took %s as long, which may be noise.", name, c.slowdown(m))
	}
}

// bound is for a line that leaves the count to grain, which may go higher.
func (c choice) bound() string {
	if !c.defaultWillDo() || c.workers <= c.procs {
		return ""
	}
	return fmt.Sprintf("The code below therefore sets no limit. Add grain.Workers(%d) if more calls at once would do harm.", c.workers)
}

func (c choice) memory() string {
	grew := func(m measuredCase) string {
		if bytes := m.Median(protocol.UnitMemory); bytes > 0 {
			return "about " + report.Format(bytes, "B")
		}
		return "nothing"
	}
	if !c.chosen.Summary(protocol.UnitMemory).Known() {
		return ""
	}
	text := fmt.Sprintf("Memory grew by %s with the advised way (%s)", grew(c.chosen), label(c.chosen.Case))
	if each, ok := c.find(goroutines); ok && !each.outrun {
		text += fmt.Sprintf(", and by %s with a goroutine for each of %.0f tasks", grew(each), each.items())
	}
	return text + "."
}

// sample says what the advice rests on, unless that is the whole list.
func (c choice) sample() string {
	if items, all := c.chosen.items(), c.chosen.allItems(); items < all && !c.mixedItems() {
		return fmt.Sprintf("The cases were compared on the same %.0f of the %.0f items. A longer --duration covers more of them.", items, all)
	}
	return ""
}

func (c choice) code() string {
	switch {
	case c.workers == 1:
		return "for i := range n { if err := fn(ctx, i); err != nil { return err } }"
	case c.defaultWillDo():
		return "err := grain.For(ctx, n, fn)"
	case c.chosen.Batch > 1:
		return "err := grain.Chunks(ctx, n, func(ctx context.Context, lo, hi int) error { " +
			fmt.Sprintf("for i := lo; i < hi; i++ { if err := fn(ctx, i); err != nil { return err } }; return nil }, grain.Workers(%d))", c.workers)
	default:
		return fmt.Sprintf("err := grain.For(ctx, n, fn, grain.Workers(%d))", c.workers)
	}
}

// littleNote checks the chosen pool's throughput against the time that its
// workers spent in the function, which was measured apart from it.
func (c choice) littleNote() string {
	const law, shortestTimed = "Little's law ", 1000 // ns; the clock itself takes about 30
	m := c.chosen
	if m.Shape != protocol.Pool {
		m, _ = c.find(pool(c.procs, 1))
	}
	busy := m.Median(protocol.UnitBusy)
	if !(busy*float64(m.Batch) >= shortestTimed) {
		return law + "was not checked, because the tasks are too short to time one by one."
	}
	underWay := curve.Little(m.passRate.Median, busy)
	text := fmt.Sprintf(law+"says that %s, at %s for each task, keeps %s running at once. The pool has %s. ",
		report.Format(m.passRate.Median, "tasks/s"), curve.Nanos(busy), report.Format(underWay, ""), workerCount(m.Workers))
	switch {
	case curve.ObeysLittle(underWay, m.Workers):
		return text + "The figures agree."
	case underWay < float64(m.Workers):
		return text + "They were idle for the rest of the time, while they started, waited for a core or the channel, or had no items left."
	default:
		return text + "That is impossible, so the timed tasks were not typical. Treat these figures with care."
	}
}

func workerCount(n int) string {
	if n == 1 {
		return "1 worker"
	}
	return fmt.Sprint(n, " workers")
}

package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/tune/curve"
	protocol "github.com/grain/grain/internal/sweep"
)

const (
	// typicalItems is a sample large enough to stand for a list.
	typicalItems = 1000
	// skewedAbove is how much faster than on a sample a pool may be expected to
	// be on the list, before the advice counts as an estimate.
	skewedAbove = 1.25
)

// A choice is the way to run one sweep's function.
type choice struct {
	measuredSweep
	loop    measuredCase // the serial one
	best    measuredCase // the fastest of the loop and the pools
	chosen  measuredCase
	workers int // 1 for serial
}

// choose reports false if the sweep lacks a serial loop or a pool to compare.
func (s measuredSweep) choose() (choice, bool) {
	loop, ok := s.find(serial)
	// One worker is no more than a serial loop, so noise is all that it could win by.
	options := slices.DeleteFunc(slices.Clone(s.cases), func(c measuredCase) bool {
		return c.Workers < 2 || s.failedAt.Workers > 0 && c.Workers >= s.failedAt.Workers
	})
	if !ok || len(options) == 0 {
		return choice{}, false
	}
	options = slices.DeleteFunc(append(options, loop), func(c measuredCase) bool { return c.outrun })
	if len(options) == 0 {
		return choice{}, false
	}
	slices.SortFunc(options, func(a, b measuredCase) int { return cmp.Or(a.Workers-b.Workers, a.Batch-b.Batch) })
	best := fastest(options)
	if winners := slices.DeleteFunc(options, func(c measuredCase) bool { return !c.beats(loop) }); len(winners) > 0 {
		top := fastest(winners)
		chosen := winners[slices.IndexFunc(winners, func(c measuredCase) bool { return curve.Near(c.rate, top.rate) })]
		return choice{s, loop, best, chosen, chosen.Workers}, true
	}
	// grain starts workers more cheaply than a pool does, so it may pay where none does.
	if auto, ok := s.find(selfSized); ok && s.procs > 1 && auto.beats(loop) {
		return choice{s, loop, best, auto, s.procs}, true
	}
	return choice{s, loop, best, loop, 1}, true
}

func fastest(cases []measuredCase) measuredCase {
	return slices.MaxFunc(cases, func(a, b measuredCase) int { return cmp.Compare(a.rate.Median, b.rate.Median) })
}

// taskCost returns what a task takes in a plain loop, and whether that was
// measured on the items that the chosen case ran. The few items of a loop that
// was outrun may be unlike the rest, and then a pool's workers are the better guide.
func (c choice) taskCost() (nanos float64, exact bool) {
	var inPools []float64
	for _, m := range c.cases {
		if m.Shape == protocol.Pool && !m.outrun {
			inPools = append(inPools, float64(m.Workers)*1e9/m.rate.Median)
		}
	}
	if c.loop.outrun && c.loop.items() < typicalItems && len(inPools) > 0 {
		return slices.Min(inPools), false
	}
	return c.loop.cost(), !c.loop.outrun
}

// stillRising reports whether the largest pool won, with items to spare.
func (c choice) stillRising() bool {
	wider := slices.ContainsFunc(c.cases, func(m measuredCase) bool { return m.Workers > c.workers && m.Workers != c.failedAt.Workers })
	return c.chosen.Shape == protocol.Pool && !wider && float64(c.workers) < c.chosen.allItems()
}

// defaultWillDo reports whether to leave the count to grain, so that the code
// needs no change on the next machine or when the backend grows.
func (c choice) defaultWillDo() bool {
	auto, ok := c.find(selfSized)
	capped := c.stillRising() && c.workers > c.procs // perhaps by a limit that the user must keep to
	return ok && auto.keepsUpWith(c.chosen) && !capped && !c.failed && !c.skewed()
}

// skewed reports whether a few slow items set the time of the sample.
func (c choice) skewed() bool { return c.chosen.rate.Median > skewedAbove*c.chosen.passRate.Median }

// undecided reports whether parallel seemed to pay, but may have been noise.
func (c choice) undecided() bool {
	return c.workers == 1 && c.best.rate.Median > curve.CloseInNoise*c.loop.rate.Median
}

// mixedItems reports whether rivals ran different parts of the list, as they did
// under the first release.
func (c choice) mixedItems() bool {
	return slices.ContainsFunc(c.cases, func(m measuredCase) bool {
		return !m.outrun && m.items() < m.allItems() && m.items() != c.chosen.items()
	})
}

// doubts returns the reasons to distrust the choice.
func (c choice) doubts() []string {
	var doubts []string
	if c.mixedItems() {
		doubts = append(doubts, c.name+" ran its cases on different parts of the list, so its advice holds only if all items take about as long: run grain tune again")
	}
	if c.skewed() {
		doubts = append(doubts, fmt.Sprintf("%s has a few items that take far longer than the rest, and the time allowed cannot decide: "+
			"its count is an estimate from %.0f of %.0f items, and a --duration of about %v would run them all",
			c.name, c.chosen.items(), c.chosen.allItems(), time.Duration(1+1.2*c.chosen.allItems()/c.chosen.rate.Median/wholeShare)*time.Second))
	}
	switch rate := c.chosen.rate; {
	case c.undecided():
		doubts = append(doubts, c.name+" has too few or too noisy samples to decide whether running it in parallel pays: repeat it on a quieter machine, or for longer")
	case rate.N < minRounds:
		doubts = append(doubts, fmt.Sprintf("%s has fewer than %d samples of a case, so its advice is provisional: repeat it for longer", c.name, minRounds))
	case curve.Noisy(rate):
		doubts = append(doubts, c.name+" varied widely between rounds: repeat it on a quieter machine, or for longer")
	}
	return doubts
}

package sweep

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
	protocol "github.com/grain/grain/internal/sweep"
)

const (
	// The whole list is run if the leader needs at most this share of the
	// budget for it, or at most wholeAnyway.
	wholeShare  = 0.01
	wholeAnyway = 100 * time.Millisecond

	// farBehind is how many times the leader's time a case takes to have lost.
	farBehind = 2.5
	// maxGrowth bounds a step of the sample's growth, as the items seen so far
	// may be much cheaper than the rest.
	maxGrowth = 64

	// The most that handing a task over is expected to cost.
	sendNanos, spawnNanos = 500, 1500
	// longBatch is a batch so long that a larger one could save nothing.
	longBatch = float64(time.Millisecond)
)

// A scout finds the cases that matter, and the items to compare them on.
//
// Items differ, so only passes over the same ones can be compared. But a list
// that fills a wide pool would take a plain loop all day. So the rivals share
// one sample, which starts at a single item and grows as faster and wider cases
// turn up. Whenever it grows they all run it again, except those that were far
// behind on the last one and would take long: they keep that result.
type scout struct {
	run          func(protocol.Plan) ([]sample, error)
	n, procs     int
	slice, whole float64 // nanoseconds for the leader's pass over a sample, and over the list

	items   int     // in the shared sample
	trials  []trial // one for each case so far
	failure error   // of the case that first ran too many calls at once
}

// A trial is the latest run of a case.
type trial struct {
	sample
	items int // that it was asked to run
}

func (t trial) cost() float64 { return max(listCost(t.Case, t.value), 0.1) } // a coarse clock may have seen no time pass

func newScout(first sample, budget time.Duration, run func(protocol.Plan) ([]sample, error)) *scout {
	return &scout{
		run:    run,
		n:      int(max(first.value(protocol.UnitAllItems), first.value(protocol.UnitItems))),
		procs:  first.Procs,
		slice:  float64(budget) / slicesPerBudget,
		whole:  max(wholeShare*float64(budget), float64(wholeAnyway)),
		items:  1,
		trials: []trial{{first, 1}},
	}
}

// explore runs no case with more calls at once than ceiling, unless that is 0.
func (s *scout) explore(ceiling int) error {
	if err := s.climb(cmp.Or(ceiling, protocol.Ceiling(s.procs))); err != nil {
		return err
	}
	pools := s.pools()
	if err := s.batch(min(s.procs, pools[len(pools)-1].Count)); err != nil {
		return err
	}
	if err := s.grow(1, 2); err != nil {
		return err
	}
	if err := s.refine(); err != nil {
		return err
	}
	if err := s.recallLoop(); err != nil {
		return err
	}
	if s.failure != nil || 0 < ceiling && ceiling < s.n {
		return nil
	}
	return s.survive(s.unbounded())
}

// survive keeps a failure that fewer calls at once may avoid, and returns any other.
func (s *scout) survive(err error) error {
	if errors.As(err, new(crowdError)) {
		s.failure = err
		return nil
	}
	return err
}

// unbounded adds the cases that set no limit.
func (s *scout) unbounded() error {
	if err := s.share(selfSized); err != nil {
		return err
	}
	// Where a backend suffers from a crowd, the widest pool has shown it.
	pools, guess := s.pools(), float64(spawnNanos)
	widest := s.trial(pool(pools[len(pools)-1].Count, 1))
	if widest.items == s.items {
		guess = max(guess, widest.cost())
	}
	return s.add(goroutines, widest.Case.Workers, guess)
}

// climb adds workers until they have long stopped gaining, or the function fails.
func (s *scout) climb(ceiling int) error {
	for _, workers := range protocol.Workers(s.n, s.procs, ceiling) {
		if err := s.grow(workers, 4); err != nil {
			return err
		}
		if err := s.add(pool(workers, 1), workers, sendNanos); err != nil {
			return s.survive(err)
		}
		if s.pools().Levelled(max(16, 4*s.procs)) {
			break
		}
	}
	return nil
}

func (s *scout) batch(workers int) error {
	task := s.trial(serial).cost()
	for _, size := range protocol.Batches(s.n, workers) {
		if task*float64(size) > longBatch {
			break
		}
		if err := s.grow(workers*size, 4); err != nil {
			return err
		}
		if err := s.add(pool(workers, size), workers*size, sendNanos/float64(size)); err != nil {
			return err
		}
	}
	return nil
}

// refine fills in the counts around the knee. It also gives the next count down
// a pass over the shared sample, so that the advice never rests on a case having
// lost on other items, or in one stall of the machine.
func (s *scout) refine() error {
	if s.lost(1e9 / s.pools().Best().Rate.Median) {
		return nil // the tasks are too small to hand over one by one
	}
	for _, workers := range s.pools().Midpoints() {
		if err := s.share(pool(workers, 1)); err != nil {
			return err
		}
	}
	for tried := map[int]bool{}; ; {
		pools := s.pools()
		below := pools[max(0, slices.Index(pools, pools.Knee())-1)].Count
		if tried[below] || s.contends(s.trial(pool(below, 1))) {
			return nil
		}
		tried[below] = true
		if err := s.share(pool(below, 1)); err != nil {
			return err
		}
	}
}

// recallLoop brings the plain loop back to the shared sample unless it is far
// behind a second time, and no pool's workers say otherwise. Whether parallel
// pays must not rest on one stall either.
func (s *scout) recallLoop() error {
	if s.trial(serial).items == s.items {
		return nil
	}
	if err := s.try(protocol.Plan{{Case: serial, Items: s.trial(serial).items}}); err != nil {
		return err
	}
	if slices.ContainsFunc(s.trials, func(t trial) bool {
		return (t.Case == serial || t.items == s.items) && !s.lost(t.cost()*float64(max(1, t.Case.Workers)))
	}) {
		return s.share(serial)
	}
	return nil
}

// grow enlarges the sample until it has two items for each of width, and is
// within a factor of slack of what the leader has time for.
func (s *scout) grow(width int, slack float64) error {
	for s.items < s.n {
		cost := s.leader()
		want := max(s.slice/cost, 2*float64(width))
		switch n := float64(s.n); {
		case cost*n <= s.whole || 1.5*want >= n:
			want = n
		case s.items/2 >= width && slack*float64(s.items) > want:
			return nil
		}
		items := s.round(min(want, maxGrowth*float64(s.items)))
		var plan protocol.Plan
		for _, t := range s.trials {
			if t.items == s.items && !s.slow(t.cost(), items) {
				plan = append(plan, protocol.Step{Case: t.Case, Items: items})
			}
		}
		if err := s.try(plan); err != nil {
			return err
		}
		s.items = items
	}
	return nil
}

// round raises a number of items to 3, 6, 12, 24 or the like. Each narrower pool
// of the ladder runs those in whole waves, so none idles merely because the
// list was cut short.
func (s *scout) round(items float64) int {
	if items = 3 * math.Exp2(max(0, math.Ceil(math.Log2(items/3)))); items < float64(s.n) {
		return int(items)
	}
	return s.n
}

// add runs a case that takes width items at once, for the first time. If the
// items are so quick that a guess at its overhead for each would lose it the
// race, it gets a short pass in which to show otherwise.
func (s *scout) add(c protocol.Case, width int, overhead float64) error {
	if items := s.round(max(s.slice/overhead, 2*float64(width))); s.lost(overhead) && items < s.items {
		if err := s.try(protocol.Plan{{Case: c, Items: items}}); err != nil || s.lost(s.trial(c).cost()) {
			return err
		}
	}
	return s.share(c)
}

// share runs a case on the shared sample.
func (s *scout) share(c protocol.Case) error { return s.try(protocol.Plan{{Case: c, Items: s.items}}) }

// try runs a plan, and keeps all of its results or none.
func (s *scout) try(plan protocol.Plan) error {
	samples, err := s.run(plan)
	if err != nil {
		return err
	}
	for i, got := range samples {
		if t, at := (trial{got, plan[i].Items}), s.index(got.Case); at >= 0 {
			s.trials[at] = t
		} else {
			s.trials = append(s.trials, t)
		}
	}
	return nil
}

func (s *scout) index(c protocol.Case) int {
	return slices.IndexFunc(s.trials, func(t trial) bool { return t.Case == c })
}

// trial returns the latest run of a case that has had one.
func (s *scout) trial(c protocol.Case) trial { return s.trials[s.index(c)] }

// leader returns the cost of the fastest loop or pool on the shared sample.
func (s *scout) leader() float64 {
	least := math.Inf(1)
	for _, t := range s.trials {
		if t.items == s.items && t.Case != goroutines && t.Case != selfSized {
			least = min(least, t.cost())
		}
	}
	return least
}

// slow reports whether a case of that cost is not worth a pass over so many items.
func (s *scout) slow(cost float64, items int) bool {
	return cost > farBehind*s.leader() && cost*float64(items) > 2*s.slice
}

func (s *scout) lost(cost float64) bool { return s.slow(cost, s.items) }

func (s *scout) contends(t trial) bool { return t.items == s.items && !s.lost(t.cost()) }

// pools returns the curve of the pools that do not batch. One that has lost
// stays far behind on it, however easy its own items were.
func (s *scout) pools() curve.Curve {
	var c curve.Curve
	for _, t := range s.trials {
		cost := t.cost()
		if t.items < s.items {
			cost = max(cost, farBehind*s.leader())
		}
		if t.Case.Batch == 1 {
			c = append(c, curve.Point{Count: t.Case.Workers, Rate: result.Summary{Median: 1e9 / cost}})
		}
	}
	slices.SortFunc(c, func(a, b curve.Point) int { return cmp.Compare(a.Count, b.Count) })
	return c
}

func (s *scout) latest() []sample {
	samples := make([]sample, len(s.trials))
	for i, t := range s.trials {
		samples[i] = t.sample
	}
	return samples
}

// plan returns what is worth repeating, which is all but the pools that have
// lost, and about how long that takes.
func (s *scout) plan() (plan protocol.Plan, takes time.Duration) {
	for _, t := range s.trials {
		if t.Case.Shape != protocol.Pool || s.contends(t) {
			plan = append(plan, protocol.Step{Case: t.Case, Items: t.items})
			takes += time.Duration(t.value(protocol.UnitTime) * float64(t.items))
		}
	}
	return plan, takes
}

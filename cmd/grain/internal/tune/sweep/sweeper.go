package sweep

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
	protocol "github.com/grain/grain/internal/sweep"
)

const (
	minRounds = 3
	maxRounds = 12

	// slicesPerBudget lets about 20 cases have about 10 rounds each.
	slicesPerBudget = 250
	// rampSlices is the length of grain's pass, which starts by finding its size.
	rampSlices = 4

	// Guesses at what handing a task over costs, for sizing a first pass.
	sendNanos, spawnNanos = 100, 500
	// longBatch is a batch so long that a larger one could save nothing.
	longBatch = float64(time.Millisecond)
)

var (
	serial     = protocol.Case{Shape: protocol.Serial}
	goroutines = protocol.Case{Shape: protocol.Goroutines}
	selfSized  = protocol.Case{Shape: protocol.Grain}
)

func pool(workers, batch int) protocol.Case {
	return protocol.Case{Shape: protocol.Pool, Workers: workers, Batch: batch}
}

// A sweeper measures one sweep. Its first round scouts: it runs one case at a
// time, and learns which cases matter and how many items each gets through in
// a slice of time. Later rounds repeat those cases in shuffled order.
type sweeper struct {
	run      func(plan protocol.Plan, atLeast time.Duration) ([]sample, error)
	progress func(round int, left time.Duration)
	w        *result.Writer
	budget   time.Duration
	ceiling  int
	shuffle  *rand.Rand

	name     string
	n, procs int
	deadline time.Time
	plan     protocol.Plan // the cases scouted so far
}

// measure starts from a serial run of the first item.
func (s *sweeper) measure(first sample) error {
	s.name, s.procs = first.Sweep, first.Procs
	s.n = int(max(first.value(protocol.UnitAllItems), first.value(protocol.UnitItems)))
	s.deadline = time.Now().Add(s.budget)

	if err := s.w.Round(1); err != nil {
		return err
	}
	if err := s.scout(first); err != nil {
		return err
	}
	var took time.Duration
	for round := 2; round <= minRounds || round <= maxRounds && time.Until(s.deadline) > took; round++ {
		start := time.Now()
		s.shuffle.Shuffle(len(s.plan), func(i, j int) { s.plan[i], s.plan[j] = s.plan[j], s.plan[i] })
		if err := s.w.Round(round); err != nil {
			return err
		}
		s.progress(round, max(time.Until(s.deadline), took))
		if _, err := s.record(s.plan); err != nil {
			return err
		}
		took = time.Since(start)
	}
	return nil
}

func (s *sweeper) scout(first sample) error {
	guess, err := s.estimate(first)
	if err != nil {
		return err
	}
	task, err := s.add(serial, guess)
	if err != nil {
		return err
	}

	latest, fastest := task+sendNanos, math.Inf(1)
	_, err = curve.Climb(protocol.Workers(s.n, s.procs, s.ceiling), max(16, 4*s.procs), func(workers int) (float64, error) {
		latest, err = s.add(pool(workers, 1), latest)
		fastest = min(fastest, latest)
		return 1 / latest, err
	})
	if err != nil {
		return err
	}

	workers := min(s.procs, s.ceiling)
	for _, size := range protocol.Batches(s.n, workers) {
		if task*float64(size) > longBatch {
			break
		}
		if _, err := s.add(pool(workers, size), task/float64(workers)+sendNanos/float64(size)); err != nil {
			return err
		}
	}
	if _, err := s.add(selfSized, min(task, fastest)); err != nil {
		return err
	}
	_, err = s.add(goroutines, max(latest, fastest)+spawnNanos)
	return err
}

// estimate finds roughly what a task costs, in nanoseconds, by unrecorded
// serial passes that grow until one fills a good part of a slice. They grow by
// steps because the first items may be much cheaper than the rest.
func (s *sweeper) estimate(last sample) (float64, error) {
	const growth = 50
	for {
		cost, done := last.value(protocol.UnitTime), int(last.value(protocol.UnitItems))
		want := s.step(serial, cost)
		if done >= want.Items/4 {
			return cost, nil
		}
		want.Items = int(min(float64(want.Items), growth*float64(done)))
		samples, err := s.samples(protocol.Plan{want}, 0)
		if err != nil {
			return 0, err
		}
		if last = samples[0]; int(last.value(protocol.UnitItems)) <= done {
			return cost, nil // the benchmark's n is not the same on every run
		}
	}
}

// add measures a case for the first time and puts it in the plan. It takes a
// guess at the nanoseconds for each item, and returns the measured figure.
func (s *sweeper) add(c protocol.Case, guess float64) (float64, error) {
	s.progress(1, time.Until(s.deadline))
	samples, err := s.record(protocol.Plan{s.step(c, guess)})
	if err != nil {
		return 0, err
	}
	cost := samples[0].value(protocol.UnitTime)
	s.plan = append(s.plan, s.step(c, cost))
	return cost, nil
}

func (s *sweeper) slice() time.Duration { return s.budget / slicesPerBudget }

// step sizes the pass of a case that takes cost nanoseconds for each item.
func (s *sweeper) step(c protocol.Case, cost float64) protocol.Step {
	items := float64(s.slice()) / max(cost, 0.1) // a coarse clock may have seen no time pass
	// Whole waves, so that no worker idles at the end merely because the pass
	// was cut short.
	wave := 1.0
	switch c.Shape {
	case protocol.Pool:
		wave = float64(c.Workers) * float64(c.Batch)
	case protocol.Grain:
		items *= rampSlices
		fallthrough
	case protocol.Goroutines:
		for _, other := range s.plan { // room for as many at once as any pool had
			wave = max(wave, float64(other.Case.Workers))
		}
	}
	items = wave * max(2, math.Ceil(items/wave))
	if 1.5*items >= float64(s.n) {
		return protocol.Step{Case: c, Items: s.n}
	}
	return protocol.Step{Case: c, Items: int(items)}
}

// record runs a plan and saves its samples, even those of a run that broke off.
func (s *sweeper) record(plan protocol.Plan) ([]sample, error) {
	// Under a slice, so that a pass sized to fill one is not run twice.
	samples, runErr := s.samples(plan, s.slice()*3/4)
	for _, got := range samples {
		if err := s.w.Add(got.line, 1, got.values...); err != nil {
			return nil, err
		}
	}
	return samples, runErr
}

// samples runs a plan. Without an error, there is a sample for every step.
func (s *sweeper) samples(plan protocol.Plan, atLeast time.Duration) ([]sample, error) {
	samples, err := s.run(plan, atLeast)
	samples = slices.DeleteFunc(samples, func(got sample) bool { return got.Sweep != s.name })
	if err == nil && len(samples) < len(plan) {
		err = fmt.Errorf("it gave %d of the %d results asked for: it must call Sweep under the same name on every run", len(samples), len(plan))
	}
	return samples, err
}

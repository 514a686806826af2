package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/grain/grain/cmd/grain/internal/result"
	protocol "github.com/grain/grain/internal/sweep"
)

const (
	minRounds      = 3
	intervalRounds = 6 // the fewest that give a median an interval
	maxRounds      = 12
	// How long a sweep may overrun its budget, to reach minRounds and intervalRounds.
	longGrace, grace = 30 * time.Second, 5 * time.Second

	// slicesPerBudget lets about 20 cases have about 10 rounds each.
	slicesPerBudget = 250
)

// noteCompared is the kind of note that gives the number of items on which a
// sweep's cases are compared. A case that ran fewer had already lost.
const noteCompared = "compared"

// noteCeiling is the kind of note that names a concurrent case in which the function failed.
const noteCeiling = "ceiling"

// A crowdError is a failure in a case that runs calls concurrently.
type crowdError struct{ error }

func (e crowdError) Unwrap() error { return e.error }

var (
	serial     = protocol.Case{Shape: protocol.Serial}
	goroutines = protocol.Case{Shape: protocol.Goroutines}
	selfSized  = protocol.Case{Shape: protocol.Grain}
)

func pool(workers, batch int) protocol.Case {
	return protocol.Case{Shape: protocol.Pool, Workers: workers, Batch: batch}
}

// A sweeper measures one sweep. Its first round is a scout's, which learns what
// cases matter and how many items they have time for. Later rounds repeat those
// cases in shuffled order.
type sweeper struct {
	run      func(plan protocol.Plan, atLeast time.Duration) ([]sample, error)
	progress func(round int, left time.Duration)
	w        *result.Writer
	budget   time.Duration
	ceiling  int // the largest pool that the user allows, or 0
	shuffle  *rand.Rand

	name string
}

// measure starts from a serial run of one item.
func (s *sweeper) measure(first sample) error {
	s.name = first.Sweep
	deadline := time.Now().Add(s.budget)
	sc := newScout(first, s.budget, func(plan protocol.Plan) ([]sample, error) {
		s.progress(1, time.Until(deadline))
		return s.samples(plan)
	})
	scoutErr := sc.explore(s.ceiling)
	// Only now are the items settled, so that a name in the file is one piece of work.
	noteErr := s.w.Note(result.Note{Kind: noteCompared, Name: s.name, Text: strconv.Itoa(sc.items)})
	if err := cmp.Or(noteErr, s.save(1, sc.latest()), scoutErr); err != nil {
		return cmp.Or(sc.failure, err)
	}

	return cmp.Or(sc.failure, s.repeat(sc, deadline))
}

// repeat runs the rounds after the first.
func (s *sweeper) repeat(sc *scout, deadline time.Time) error {
	plan, took := sc.plan()
	for round := 2; another(round, time.Until(deadline)-took); round++ {
		start := time.Now()
		s.shuffle.Shuffle(len(plan), func(i, j int) { plan[i], plan[j] = plan[j], plan[i] })
		s.progress(round, max(time.Until(deadline), took))
		samples, runErr := s.samples(plan)
		if err := cmp.Or(s.save(round, samples), runErr); err != nil {
			return err
		}
		took = time.Since(start)
	}
	return nil
}

// another reports whether to run a round that would leave so much of the budget.
func another(round int, spare time.Duration) bool {
	return round <= minRounds && spare > -longGrace || round <= intervalRounds && spare > -grace || round <= maxRounds && spare > 0
}

func (s *sweeper) save(round int, samples []sample) error {
	err := s.w.Round(round)
	for _, got := range samples {
		err = cmp.Or(err, s.w.Add(got.line, 1, got.values...))
	}
	return err
}

// samples runs a plan. Without an error, there is a sample for every step.
func (s *sweeper) samples(plan protocol.Plan) ([]sample, error) {
	// Half a slice, so that a pass sized to fill one is not run twice.
	samples, err := s.run(plan, s.budget/slicesPerBudget/2)
	samples = slices.DeleteFunc(samples, func(got sample) bool { return got.Sweep != s.name })
	if err == nil && len(samples) != len(plan) {
		err = fmt.Errorf("it gave %d of the %d results asked for: it must call Sweep under the same name on every run", len(samples), len(plan))
	} else if err != nil && len(samples) < len(plan) && !errors.Is(err, context.Canceled) {
		if c := plan[len(samples)].Case; c != serial && c.Workers != 1 {
			return samples, cmp.Or[error](s.w.Note(result.Note{Kind: noteCeiling, Name: s.name + "/" + c.String()}), crowdError{err})
		}
	}
	return samples, err
}

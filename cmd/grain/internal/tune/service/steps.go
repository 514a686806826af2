package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/grain/grain/cmd/grain/internal/progress"
	"github.com/grain/grain/cmd/grain/internal/result"
	"github.com/grain/grain/cmd/grain/internal/tune/curve"
	"github.com/grain/grain/internal/sweep"
	"github.com/grain/grain/internal/workload"
)

const (
	floor = 16 // a climb goes this far, for a fit, however early the knee
	// recoveries is how many steps' time a service gets to come back from errors.
	recoveries = 3
)

// errNoRecovery ends the steps without failing the run.
var errNoRecovery = errors.New("most requests still fail at a lower load")

// A stepper loads a service at one concurrency after another.
type stepper struct {
	send  func(context.Context) error
	opts  Options
	w     *result.Writer
	meter *progress.Meter

	left    int // steps, for the meter
	history history
	sound   curve.Curve // the steps that were not overloaded
}

func loadInSteps(ctx context.Context, send func(context.Context) error, opts Options, w *result.Writer, meter *progress.Meter) error {
	s := &stepper{send: send, opts: opts, w: w, meter: meter, history: newHistory()}
	if err := s.explore(ctx); !errors.Is(err, errNoRecovery) {
		return err
	}
	return nil
}

func (s *stepper) explore(ctx context.Context) error {
	ladder := sweep.Ladder(s.opts.Ceiling, 1)
	s.left = len(ladder) + 1
	for _, clients := range ladder {
		if err := s.step(ctx, clients); err != nil {
			return err
		}
		if s.history.overloaded(clients) || s.sound.Levelled(floor) {
			break
		}
	}
	s.left = 0
	for _, clients := range s.sound.Midpoints() {
		if err := s.step(ctx, clients); err != nil {
			return err
		}
	}
	// Steps are not interleaved as a sweep's cases are, so a passing disturbance
	// can sink one. Two more visits outvote it.
	for _, clients := range slices.Repeat(nearMisses(s.sound), 2) {
		if _, err := s.visit(ctx, clients); err != nil {
			return err
		}
	}
	return nil
}

// nearMisses returns the counts below the knee that are not far short of it.
func nearMisses(c curve.Curve) []int {
	const most, share = 3, 0.85
	var counts []int
	for _, p := range c {
		if p.Count < c.Knee().Count && p.Rate.Median >= share*c.Best().Rate.Median && len(counts) < most {
			counts = append(counts, p.Count)
		}
	}
	return counts
}

// step measures a new concurrency. Errors that seem to come with it must go away
// at the step below, and come again. The first step has none below, and the
// errors that it has are taken as the usual ones, so any at all get a second look.
func (s *stepper) step(ctx context.Context, clients int) error {
	l, err := s.visit(ctx, clients)
	if err == nil && (s.history.suspect(clients) || clients == 1 && l.failed > 0) {
		if err := s.backOff(ctx, clients); err != nil {
			return err
		}
		l, err = s.visit(ctx, clients)
	}
	switch {
	case err != nil:
		return err
	case !s.history.overloaded(clients):
		if rate := l.throughput(); curve.Positive(rate) {
			s.sound = append(s.sound, curve.Point{Count: clients, Rate: result.Summary{Median: rate}})
			slices.SortFunc(s.sound, func(a, b curve.Point) int { return a.Count - b.Count })
		}
	case clients == 1:
		return fmt.Errorf("most requests fail even one at a time: %s", l.commonCauses())
	}
	return nil
}

// backOff returns to the step below until the errors are back to the usual, or
// have shown that they are there to stay.
func (s *stepper) backOff(ctx context.Context, clients int) error {
	below := 0
	for _, p := range s.sound {
		if p.Count < clients {
			below = p.Count
		}
	}
	if below == 0 {
		return workload.Sleep(ctx, s.opts.Step)
	}
	usual := s.history.usual(clients)
	for try := 1; ; try++ {
		l, err := s.load(ctx, recheckPrefix, below)
		s.history.rechecks[below] = l.tally()
		if err != nil || !l.tally().risesFrom(usual) {
			return err
		}
		if try == recoveries {
			text := fmt.Sprintf("errors began at a concurrency of %d and went on back at %d (%s): "+
				"the service may be ailing or down, or have a quota or a rate limit, so a limit on concurrency may not prevent them", clients, below, l.commonCauses())
			if err := s.w.Note(result.Note{Kind: noteCaveat, Text: text}); err != nil || !l.tally().mostlyFailed() {
				return err
			}
			return errNoRecovery
		}
		if err := workload.Sleep(ctx, s.opts.Step); err != nil {
			return err
		}
	}
}

func (s *stepper) visit(ctx context.Context, clients int) (*load, error) {
	l, err := s.load(ctx, stepPrefix, clients)
	s.history.visits[clients] = append(s.history.visits[clients], l.tally())
	return l, err
}

// load sends one step's requests and saves the results under prefix.
func (s *stepper) load(ctx context.Context, prefix string, clients int) (*load, error) {
	s.meter.Update(fmt.Sprintf("concurrency %d", clients), time.Duration(max(s.left, 1))*s.opts.Step)
	s.left--
	l := &load{clients: clients, duration: s.opts.Step, requests: s.opts.Requests}
	l.run(ctx, s.send)
	return l, cmp.Or(l.save(s.w, fmt.Sprint(prefix, clients)), ctx.Err())
}

package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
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
	// quotaChecks is how many steps' refusals are looked into.
	quotaChecks = 3
	// stretch is how many times as long as its slowest request a step takes, where
	// slow requests matter, up to as many times the usual time or as many seconds.
	stretch = 4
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
	sound   curve.Curve           // the steps that were not overloaded
	figures map[int]curve.Figures // of the visits, as the results file has them

	start       time.Time
	served      int           // good answers so far
	slowest     time.Duration // of the requests of sound steps
	quotaChecks int           // so far
}

func loadInSteps(ctx context.Context, send func(context.Context) error, opts Options, w *result.Writer, meter *progress.Meter) error {
	s := &stepper{send: send, opts: opts, w: w, meter: meter, history: newHistory(), figures: map[int]curve.Figures{}, start: time.Now()}
	if err := s.explore(ctx); !errors.Is(err, errNoRecovery) && !errors.Is(err, errRateLimited) {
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
		if s.history.overloaded(clients) || s.levelled() {
			break
		}
	}
	s.left = 0
	if s.measured().longTailed() {
		return s.findQueueing(ctx)
	}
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

func (s *stepper) measured() measuredService { return newMeasuredService(s.figures, s.history, nil) }

func (s *stepper) levelled() bool {
	if m := s.measured(); m.longTailed() {
		return m.sound().Levelled(floor)
	}
	return s.sound.Levelled(floor)
}

// findQueueing narrows down the concurrency at which requests start to wait.
func (s *stepper) findQueueing(ctx context.Context) error {
	for range 2 {
		low, _ := s.measured().unqueued()
		steps := s.history.steps()
		next := slices.Index(steps, low) + 1
		if next == len(steps) || steps[next]-low < 2 || s.history.overloaded(steps[next]) {
			break
		}
		if err := s.step(ctx, (low+steps[next])/2); err != nil {
			return err
		}
	}
	// Of so many steps, one may be lucky. A gain that comes with waiting must show again.
	for range 4 {
		m := s.measured()
		low, _ := m.unqueued()
		sound := m.sound()
		if len(sound) == 0 || sound.Knee().Count <= low {
			break
		}
		doubtful := slices.DeleteFunc(m.asMeasured(), func(p curve.Point) bool { return p.Count < sound.Knee().Count || len(s.history.visits[p.Count]) > 2 })
		if len(doubtful) == 0 {
			break
		}
		if _, err := s.visit(ctx, doubtful.Best().Count); err != nil {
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
		if l.refusal() != nil && s.quotaChecks < quotaChecks {
			s.quotaChecks++
			if err := s.checkQuota(ctx, l); err != nil {
				return err
			}
		}
		if err := s.backOff(ctx, clients); err != nil {
			return err
		}
		l, err = s.visit(ctx, clients)
	}
	if err == nil && !s.history.overloaded(clients) {
		s.slowest = max(s.slowest, l.slowest)
		if l.warmUp == 0 && s.warmUp() > 0 { // this step is the first to show slow requests
			l, err = s.visit(ctx, clients)
		}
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

// warmUp returns how long a step must run before its share of slow requests is
// the lasting one, or 0 if the usual warm-up will do.
func (s *stepper) warmUp() time.Duration {
	if warmUp := min(s.slowest, max(s.opts.Step, time.Second)); stretch*warmUp > s.opts.Step && s.measured().longTailed() {
		return warmUp
	}
	return 0
}

// below returns the sound step under a concurrency, or 0.
func (s *stepper) below(clients int) (below int) {
	for _, p := range s.sound {
		if p.Count < clients {
			below = p.Count
		}
	}
	return below
}

// backOff returns to the step below until the errors are back to the usual, or
// have shown that they are there to stay.
func (s *stepper) backOff(ctx context.Context, clients int) error {
	below := s.below(clients)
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
			text := fmt.Sprintf("errors began at a concurrency of %d and continued when tune went back to %d (%s): "+
				"the service may be unhealthy or down, or have a quota or a rate limit, so a limit on concurrency may not prevent them", clients, below, l.commonCauses())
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
	if s.figures[clients] == nil {
		s.figures[clients] = curve.Figures{}
	}
	for _, v := range slices.Concat(l.samples()...) {
		if !math.IsNaN(v.Value) {
			s.figures[clients][v.Unit] = append(s.figures[clients][v.Unit], v.Value)
		}
	}
	return l, err
}

// load sends one step's requests and saves the results under prefix.
func (s *stepper) load(ctx context.Context, prefix string, clients int) (*load, error) {
	warmUp := s.warmUp()
	l := &load{clients: clients, duration: max(s.opts.Step, stretch*warmUp), warmUp: warmUp, requests: s.opts.Requests}
	s.meter.Update(fmt.Sprintf("concurrency %d", clients), time.Duration(max(s.left, 1))*(l.duration+warmUp))
	s.left--
	l.run(ctx, s.send)
	s.served += l.answers - l.failed
	return l, cmp.Or(l.save(s.w, fmt.Sprint(prefix, clients)), ctx.Err())
}

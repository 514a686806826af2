// Package explore runs a test's body again and again, each time under another
// schedule of its goroutines, and reports the first schedule that fails.
//
// The tests are in files named *_explore_test.go, with the build tag explore.
// They and the code they test are plain Go. scripts/explore compiles both with
// every atomic, lock, channel operation, timer and go statement handed to
// package sim, so a production build has no trace of any of this.
//
// A run fails if it calls [Assert] with false, panics, never ends, or leaves a
// goroutine blocked. To find stranded work, make a task wait for that work.
//
// A body must build its state afresh, and behave the same under the same
// schedule. Its goroutines should share variables through atomics or locks:
// schedules that differ only in the order of plain accesses count as one.
package explore

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/grain/grain/internal/explore/sim"
)

var (
	replay = flag.String("replay", "", "run only this `schedule`, and show every step")
	seed   = flag.Uint64("seed", 1, "the seed of the random schedules")
	effort = flag.Int("effort", 1, "try this many `times` as many random schedules")
)

// shownSteps is how many of a failed run's last steps are shown without -replay.
const shownSteps = 40

// All runs body under every schedule. That suits two or three goroutines with a
// few operations each.
func All(t testing.TB, body func()) {
	t.Helper()
	Bounded(t, unbounded, body)
}

// Bounded runs body under every schedule that has at most so many preemptions,
// fewest first. To switch from a goroutine that blocks or ends is not one.
func Bounded(t testing.TB, preemptions int, body func()) {
	t.Helper()
	check(t, body, func() outcome { return exhaust(body, preemptions) })
}

// Random runs body under so many schedules, which depend on -seed alone.
func Random(t testing.TB, runs int, body func()) {
	t.Helper()
	check(t, body, func() outcome { return sample(body, runs**effort, *seed) })
}

// Run is Bounded and then Random, as two subtests.
func Run(t *testing.T, preemptions, runs int, body func()) {
	t.Helper()
	t.Run("bounded", func(t *testing.T) { Bounded(t, preemptions, body) })
	t.Run("random", func(t *testing.T) { Random(t, runs, body) })
}

// A Counter lets a test count and wait in few steps.
type Counter = sim.Counter

// Assert fails the run unless ok.
func Assert(ok bool, format string, args ...any) {
	if !ok {
		sim.Fail(fmt.Sprintf(format, args...))
	}
}

// NoError fails the run if there is an error.
func NoError(err error) { Assert(err == nil, "unexpected error: %v", err) }

// Together runs each function on a goroutine of its own, and waits for them.
func Together(fns ...func()) { sim.Together(fns) }

// Choose returns each of 0 to n-1, in different runs.
func Choose(n int) int { return sim.Choose(n) }

// Settle returns when all other goroutines are blocked, as synctest.Wait does.
func Settle() { sim.Settle() }

// AssertIdle settles, and fails the run if another goroutine or a timer is left.
func AssertIdle() {
	Settle()
	goroutines, timers := sim.Leftovers()
	Assert(goroutines+timers == 0, "%d goroutines and %d timers are left", goroutines, timers)
}

// OneOf returns each of its arguments, in different runs.
func OneOf[T any](values ...T) T { return values[Choose(len(values))] }

// Crowd makes the process look busier with other goroutines, for the rest of the run.
func Crowd() { sim.Crowd() }

// Stall lets time pass as if the caller kept the only processor.
func Stall(d time.Duration) { sim.Stall(d) }

// Setup calls fn under one schedule only, to reach the state worth exploring.
func Setup(fn func()) { sim.Serially(fn) }

// An outcome is the result of a search.
type outcome struct {
	runs     int
	err      error
	schedule schedule // of the run that gave err
}

func check(t testing.TB, body func(), search func() outcome) {
	t.Helper()
	if !sim.Rewritten() {
		t.Fatal("run this test with scripts/explore")
	}
	if *replay != "" {
		s, err := parseSchedule(*replay)
		if err != nil {
			t.Fatal(err)
		}
		if steps, err := show(body, s, math.MaxInt); err != nil {
			t.Fatalf("%v\n%s", err, steps)
		}
		return
	}
	found := search()
	if found.err == nil {
		t.Logf("%d schedules", found.runs)
		return
	}
	if errors.Is(found.err, errTooMany) {
		t.Fatal(found.err)
	}
	steps, err := show(body, found.schedule, shownSteps)
	if err == nil {
		t.Fatalf("%v\nThe same schedule then passed: something else than the schedule varies.", found.err)
	}
	t.Fatalf("schedule %d: %v\n%s\nTo replay: scripts/explore -run '^%s$' -replay %s",
		found.runs, err, steps, strings.ReplaceAll(t.Name(), "/", "$/^"), found.schedule)
}

// show runs body under s, and describes its last steps.
func show(body func(), s schedule, last int) (string, error) {
	var trace sim.Trace
	p := player{rest: s}
	err := sim.Run(body, p.choose, &trace)
	if p.strayed || len(p.rest) > 0 {
		err = fmt.Errorf("the schedule %s does not fit this test and code", s)
	}
	steps := trace.Steps[max(len(trace.Steps)-last, 0):]
	return fmt.Sprintf("The last %d of %d steps:\n  %s\nStopped at:\n  %s", len(steps), len(trace.Steps),
		strings.Join(steps, "\n  "), strings.Join(trace.Pending(), "\n  ")), err
}

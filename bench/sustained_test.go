package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grain/grain"
	"github.com/grain/grain/internal/workload"
)

const (
	runLength = 3 * time.Second
	latency   = 5 * ms
	cpuTask   = 50 * time.Microsecond
	endless   = 1 << 30 // More items than a run can finish.
)

// A load ends when its items are done or its time is up, whichever is first.
type load struct {
	items   int
	timeout time.Duration
	call    workload.Backend
}

// A scenario is a load whose best fixed size follows from how it is made.
type scenario struct {
	name    string
	newLoad func(length time.Duration) load
	best    int
	// A fixed size has nothing to learn, so it shows its rate in a shorter run.
	fixedLength time.Duration
	maxWorkers  int  // 0 for the default.
	failsafe    bool // There is a limit to find, so the other adaptive limiter runs too.
}

func scenarios() []scenario {
	const brief = runLength / 10
	sleeping := func() workload.Backend { return workload.Sleeping(latency) }
	queueing := func() workload.Backend { return workload.Queueing(12, latency) }
	collapsing := func() workload.Backend { return workload.Collapsing(16, latency) }
	refusing := func() workload.Backend { return workload.Refusing(20, latency) }
	longTail := func() workload.Backend { return workload.LongTail(latency, 1) }
	return []scenario{
		{name: "cpu", newLoad: steady(spinning), best: procs(), fixedLength: brief},
		{name: "sleep", newLoad: steady(sleeping), best: ceiling(), fixedLength: brief},
		{name: "sleep1000", newLoad: steady(sleeping), best: 1000, fixedLength: brief, maxWorkers: 1000},
		{name: "queue", newLoad: steady(queueing), best: 12, fixedLength: brief, failsafe: true},
		{name: "collapse", newLoad: steady(collapsing), best: 16, fixedLength: brief, failsafe: true},
		{name: "refuse", newLoad: steady(refusing), best: 20, fixedLength: brief, failsafe: true},
		// A run starts with no slow item in its way, which would flatter a brief one.
		{name: "tail", newLoad: steady(longTail), best: ceiling(), fixedLength: runLength / 2},
		{name: "cpu-sleep", newLoad: phases(spinning, sleeping), best: ceiling(), fixedLength: brief},
		{name: "sleep-cpu", newLoad: phases(sleeping, spinning), best: ceiling(), fixedLength: brief},
	}
}

// BenchmarkSustained sets each form, sizing itself from a cold start, beside the
// same form at the best fixed size.
func BenchmarkSustained(b *testing.B) {
	for _, sc := range scenarios() {
		var selfSizing []grain.Option
		if sc.maxWorkers > 0 {
			selfSizing = append(selfSizing, grain.MaxWorkers(sc.maxWorkers))
		}
		callers := 2 * max(sc.maxWorkers, ceiling())
		for _, form := range sizedForms(callers) {
			measure := func(name string, length time.Duration, run func(*job) error) {
				b.Run(fmt.Sprintf("load=%s/form=%s/impl=%s", sc.name, form.name, name), func(b *testing.B) {
					var t tally
					wakeCores()
					for b.Loop() {
						if err := t.apply(sc.newLoad(scaled(length)), run); err != nil {
							b.Fatal(err)
						}
					}
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(float64(t.succeeded.Load())/b.Elapsed().Seconds(), "tasks/s")
					b.ReportMetric(t.busy.meanRunning(b.Elapsed()), "running")
					if sc.name == "refuse" {
						b.ReportMetric(t.refusedPercent(), "refused-%")
					}
				})
			}
			measure("grain", runLength, func(j *job) error { return form.run(j, selfSizing...) })
			measure("grain-fixed", sc.fixedLength, func(j *job) error { return form.run(j, grain.Workers(sc.best)) })
			if sc.failsafe && form.name == "Limiter" {
				measure("failsafe", runLength, func(j *job) error { return j.press(failsafeLimiter(), callers) })
			}
		}
	}
}

// A sizedForm runs a job until it is done or its context ends.
type sizedForm struct {
	name string
	run  func(j *job, opts ...grain.Option) error
}

func sizedForms(callers int) []sizedForm {
	return []sizedForm{
		{"For", func(j *job, opts ...grain.Option) error { return grain.For(j.ctx, j.n, j.each, opts...) }},
		{"Pipe", throughPipe},
		{"Pool", throughPool},
		{"Limiter", func(j *job, opts ...grain.Option) error { return j.press(grain.NewLimiter(opts...).Do, callers) }},
	}
}

// press has each caller take the next item until none is left, so that all of
// them press on the limit to the end.
func (j *job) press(do limitFunc, callers int) error {
	var taken atomic.Int64
	return split(callers, callers, func(_, _ int) error {
		for i := int(taken.Add(1)) - 1; i < j.n; i = int(taken.Add(1)) - 1 {
			if err := errors.Join(j.ctx.Err(), do(j.ctx, func(ctx context.Context) error { return j.each(ctx, i) })); err != nil {
				return err
			}
		}
		return nil
	})
}

func spinning() workload.Backend {
	spin := spinFor(cpuTask)
	return func(context.Context) error { spin(0); return nil }
}

// steady is a load that is the same from start to end.
func steady(newBackend func() workload.Backend) func(time.Duration) load {
	return func(length time.Duration) load { return load{endless, length, newBackend()} }
}

// phases is a load of as many items as the best size would finish in its length,
// half of them on each backend.
func phases(first, second func() workload.Backend) func(time.Duration) load {
	return func(length time.Duration) load {
		half := int64(length / (cpuTask/time.Duration(procs()) + latency/time.Duration(ceiling())))
		before, after := first(), second()
		// The phase goes by order of starting, since a loop takes its indexes in any order.
		var started atomic.Int64
		return load{int(2 * half), 2 * length, func(ctx context.Context) error {
			if started.Add(1) <= half {
				return before(ctx)
			}
			return after(ctx)
		}}
	}
}

// A tally is counted by the tasks themselves, so it owes nothing to grain's Stats.
type tally struct {
	succeeded, refused atomic.Int64
	busy               busyClock
}

// apply runs l. A task that is refused says so and tries again.
func (t *tally) apply(l load, run func(*job) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), l.timeout)
	defer cancel()
	j, before := newJob(l.items), t.succeeded.Load()
	j.ctx = ctx
	j.setEach(t.busy.timing(func(ctx context.Context, _ int) error {
		err := l.call(ctx)
		for ; errors.Is(err, workload.ErrRefused); err = l.call(ctx) {
			t.refused.Add(1)
			grain.Overloaded(ctx)
		}
		if err == nil {
			t.succeeded.Add(1)
		}
		return err
	}))
	err := run(j)
	switch done := t.succeeded.Load() - before; {
	case errors.Is(err, context.DeadlineExceeded):
		return nil
	case err == nil && done != int64(l.items):
		return fmt.Errorf("wrong results: no error, but %d successes of %d items", done, l.items)
	}
	return err
}

func (t *tally) refusedPercent() float64 {
	return 100 * float64(t.refused.Load()) / float64(max(1, t.succeeded.Load()+t.refused.Load()))
}

func TestTallyOfAKnownLoad(t *testing.T) {
	for _, form := range sizedForms(8) {
		synctest.Test(t, func(t *testing.T) {
			// Four workers on two slots: half of them wait in the backend's queue.
			l := load{endless, time.Second + ms, workload.Queueing(2, 10*ms)}
			var got tally
			err := got.apply(l, func(j *job) error { return form.run(j, grain.Workers(4)) })
			if done, running := got.succeeded.Load(), got.busy.meanRunning(l.timeout); err != nil || done != 200 || math.Abs(running-4) > 0.01 {
				t.Errorf("%s: %d successes with %.2f running, %v; want 200 with 4", form.name, done, running, err)
			}
		})
	}
}

func TestRefusedCallsAreCountedAndRetried(t *testing.T) {
	calls := 0
	everyFifth := func(context.Context) error {
		if calls++; calls%5 == 1 {
			return workload.ErrRefused
		}
		return nil
	}
	var got tally
	if err := got.apply(load{40, time.Minute, everyFifth}, plainLoop.run); err != nil || got.refusedPercent() != 20 {
		t.Errorf("%v%% refused, %v; want 20%%", got.refusedPercent(), err)
	}
}

func TestUnfinishedLoadIsCaught(t *testing.T) {
	if new(tally).apply(load{10, time.Minute, workload.Sleeping(0)}, func(*job) error { return nil }) == nil {
		t.Error("a form that ran nothing passed")
	}
}
